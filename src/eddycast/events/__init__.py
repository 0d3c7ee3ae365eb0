"""Events in runs, their odds, and maps of regimes. Calling it runs `eddycast.api.events.events`."""
