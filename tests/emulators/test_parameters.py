import numpy as np
import pytest
import xarray as xr

import eddycast


def test_setting_a_parameter_that_never_varied_is_said_to_do_nothing():
    values = np.random.default_rng(0).standard_normal(60)
    data = xr.Dataset({"wind": ("time", values)}, {"drag": 2.0})
    model = eddycast.train(data, architecture="linear", seed=0)
    with pytest.warns(eddycast.EddycastWarning, match=r"drag = 5 .* the model ignores it"):
        changed = eddycast.forecast(model, data, steps=3, settings={"drag": 5}, seed=0)
    as_trained = eddycast.forecast(model, data, steps=3, seed=0)
    np.testing.assert_array_equal(changed["wind"], as_trained["wind"])
