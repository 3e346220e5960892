"""Settings shared by the whole suite."""

from hypothesis import HealthCheck, settings

# A first call may compile kernels, so no example has a time limit.
settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")
