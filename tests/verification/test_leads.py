import numpy as np
import pytest
import xarray as xr

from eddycast import EddycastError
from eddycast.data.trajectories import read_trajectories
from eddycast.verification.forecasts import choose_leads
from eddycast.verification.sample import sort_truth


def test_leads_are_whole_numbers_in_any_container():
    sample = sort_truth(read_trajectories(xr.Dataset({"u": ("time", np.arange(200.0))})))
    assert choose_leads(sample, np.int64(7)) == [1, 2, 5, 7]
    assert choose_leads(sample, range(9, 0, -4)) == [1, 5, 9]
    for leads in (2.5, [1, 0], []):
        with pytest.raises(EddycastError, match="a lead is"):
            choose_leads(sample, leads)
