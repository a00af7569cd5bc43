import pytest

from tests.page.browser import Page, chromium
from tests.page.site import Site


@pytest.fixture(scope="module")
def driver():
    with chromium() as chrome:
        yield chrome


@pytest.fixture
def page(driver):
    page = Page(driver)
    driver.get("about:blank")
    page.errors()
    yield page
    # The browser logs each request that fails, and the tests' servers stop first.
    assert [error for error in page.errors() if "Failed to load resource" not in error] == []


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()
