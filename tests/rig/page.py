"""Driving the viewer's page."""

import csv

from playwright.sync_api import expect

from tests.rig.alerts import alert, feature, preview

expect.set_options(timeout=30_000)
DELAY_MS = 250


def slow_page(profile):
    """A page whose every request is delayed, as over an SSH tunnel."""
    page = profile.new_page()
    page.network = profile.new_cdp_session(page)
    page.network.send("Network.enable")
    set_offline(page, False)
    return page


def set_offline(page, offline):
    conditions = {"offline": offline, "latency": DELAY_MS, "downloadThroughput": -1, "uploadThroughput": -1}
    page.network.send("Network.emulateNetworkConditions", conditions)


def drawn(name, **fields):
    return alert(name, **{"preview": preview(400), "features": [feature(6555, 6575, "Hα")]} | fields)


def show(page, viewer, *alerts, query=""):
    for each in alerts:
        viewer.add(each)
    page.goto(viewer.url + query)


def expect_open(page, name):
    expect(page.locator("#title > span").first).to_have_text(name)
    expect(page.locator("#alert")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#title")).to_be_in_viewport()


def expect_rows(page, *names):
    expect(page.locator(".row .name")).to_have_text(list(names))


def expect_view(page, first, last, within=1):
    page.wait_for_function(
        """([first, last, within]) => {
            const range = document.getElementById("plot").layout?.xaxis.range;
            return range && Math.abs(range[0] - first) < within && Math.abs(range[1] - last) < within;
        }""",
        arg=[first, last, within],
    )


def layout(page):
    return page.locator("#plot").evaluate("plot => plot.layout")


def curves(page, plot="#plot"):
    """The values that a plot draws, by name."""
    page.wait_for_function("plot => document.querySelector(plot).data", arg=plot)
    return {trace.get("name"): trace["y"] for trace in page.locator(plot).evaluate("plot => plot.data")}


def tick(page, menu, choice):
    """Click a box in one of the filters' menus."""
    field = page.get_by_role("group", name=menu, exact=True)
    field.locator("summary").click()
    field.get_by_role("checkbox", name=choice, exact=True).click()
    field.locator("summary").click()


def download(page, link):
    page.locator("#export summary").click()
    with page.expect_download() as file:
        page.get_by_role("link", name=link).click()
    return file.value.path().read_text()


def exported(page, link):
    return list(csv.DictReader(download(page, link).splitlines()))
