import os
import shutil
import sys
import zlib
from pathlib import Path

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--enable-unsafe-swiftshader",
    "--use-angle=swiftshader",
]


def fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("KERAS_RGBD_FAIL_ON_SKIP"):
        report.outcome, report.longrepr = "failed", f"{report.longrepr[2]}, and KERAS_RGBD_FAIL_ON_SKIP is set"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped((yield))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Seed before any fixture runs, so that a model's random weights don't depend on the run or on earlier tests."""
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(zlib.crc32(item.nodeid.encode()) >> 2)


@pytest.fixture(autouse=True)
def _remove_new_environment_variables():
    """A command that runs in this process sets variables, such as TF_NUM_INTRAOP_THREADS, that children inherit."""
    names = set(os.environ)
    yield
    for name in set(os.environ) - names:
        del os.environ[name]


@pytest.fixture(scope="session")
def data():
    """The directory of real data sets."""
    if "KERAS_RGBD_DATA" not in os.environ:
        pytest.skip("KERAS_RGBD_DATA is not set")
    return Path(os.environ["KERAS_RGBD_DATA"]).resolve()


@pytest.fixture(scope="module")
def chromium():
    """A Playwright browser. Module-scoped, because Playwright's event loop blocks others while it runs."""
    playwright_api = pytest.importorskip("playwright.sync_api")
    if not (executable_path := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    with playwright_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)


@pytest.fixture(scope="session")
def pairs(tmp_path_factory):
    """A list file of 11 small pairs: ten to train on, which no batch of four divides, and one for validation."""
    from tests.tiny import write_pairs

    return write_pairs(tmp_path_factory.mktemp("data") / "pairs")
