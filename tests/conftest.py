import os

import pytest

import qoemon  # noqa: F401  Turns onnxruntime's telemetry off before any test can load it.

# No daemon that a test starts may write to the real state folder.
os.environ["QOEMON_HISTORY"] = "off"

# These wait on real programs for minutes, so they start first and the quick tests fill in.
SLOW_FILES = (
    "test_install.py",
    "test_real_",
    "test_image.py",
    "test_gateway_outage.py",
    "test_gstreamer.py",
    "test_rules.py",
)


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must agree on every test's id, and bytes can hold a time, as gzip's do."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.path.name.startswith(SLOW_FILES))


@pytest.fixture(autouse=True)
def keeps_its_priority():
    """An encoder that leaves real-time priority behind would starve all other tests."""
    yield
    policy = os.sched_getscheduler(0)
    if policy in (os.SCHED_FIFO, os.SCHED_RR):
        os.sched_setscheduler(0, os.SCHED_OTHER, os.sched_param(0))
        pytest.fail("the test left its thread at real-time priority")
