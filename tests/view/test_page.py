"""The page in a real browser."""

from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from broker.view.server import Viewer
from tests.rig.alerts import HOSTILE, alert, feature, group_alert, preview
from tests.rig.page import drawn, expect_open, expect_rows, expect_view, exported, show, tick


def test_the_list_is_sorted_live_and_stepped_by_keyboard(page, viewer):
    show(page, viewer, drawn("weak", p_value=1e-3), drawn("strong", p_value=1e-5))
    expect_open(page, "strong")
    page.keyboard.press("ArrowDown")
    expect_open(page, "weak")
    viewer.add(drawn("strongest", p_value=1e-9))
    expect_rows(page, "strongest", "strong", "weak")
    expect_open(page, "weak")
    page.keyboard.press("Home")
    expect_open(page, "strongest")
    page.keyboard.press("j")
    page.keyboard.press("k")
    page.keyboard.press("z")
    expect_open(page, "strongest")
    expect(page.locator(".row[aria-current=true] .name")).to_have_text("strongest")


def test_each_alert_has_an_address_that_works_before_it_arrives(page, viewer):
    late = drawn("late", p_value=1e-3)
    show(page, viewer, drawn("early"), query=f"?alert={late.alert_id}")
    expect(page.locator("#nothing")).to_contain_text("No alert with this address")
    viewer.add(late)
    expect_open(page, "late")
    page.locator(".row", has_text="early").click()
    expect_open(page, "early")
    page.reload()
    expect_open(page, "early")
    page.go_back()
    expect_open(page, "late")


def test_the_plot_zooms_and_switches_frame(page, viewer):
    show(page, viewer, drawn("a"))
    expect_view(page, 3700, 8000)
    layout, traces = page.locator("#plot").evaluate("plot => [plot.layout, plot.data]")
    assert [(shape["x0"] + shape["x1"]) / 2 for shape in layout["shapes"] if shape["type"] == "rect"] == [6565]
    residual = next(trace for trace in traces if trace["name"] == "residual")
    assert residual["y"] == pytest.approx([flux - 1 for flux in preview(400).flux])
    expect(page.locator("#plot .annotation", has_text="Hα")).to_be_visible()

    page.get_by_role("button", name="Observed").click()
    expect_view(page, 4070, 8800)
    labels = page.locator("#plot").evaluate("plot => plot.layout.annotations")
    assert [label["x"] for label in labels if label["text"] == "Hα"] == pytest.approx([6564.6 * 1.1])
    page.keyboard.press("z")
    page.keyboard.press("f")
    expect_view(page, 6430, 6700, within=11)  # twelve points on each side
    page.keyboard.press("0")
    expect_view(page, 3700, 8000)

    area = page.locator("#plot .nsewdrag").first.bounding_box()
    middle = area["y"] + area["height"] / 2
    page.mouse.move(area["x"] + area["width"] / 4, middle)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] / 2, middle, steps=4)
    page.mouse.up()
    expect_view(page, 4775, 5850, within=15)
    page.get_by_role("button", name="Whole spectrum").click()
    expect_view(page, 3700, 8000)


def test_filters_live_in_the_address_and_the_export(page, viewer):
    alerts = [drawn("misfit"), drawn("near", kind="rare", ra=10, dec=-1), drawn("far", kind="rare", ra=50, dec=-1)]
    show(page, viewer, *alerts, drawn("drill", kind="rare", ra=10.1, dec=-1, purpose="test"), query="?kind=rare")
    expect_rows(page, "near", "far")
    page.get_by_label("Cone").fill("10, -1, 0.5")
    tick(page, "Also show", "test")
    expect_rows(page, "near", "drill")
    expect(page.locator("#complaint")).to_be_hidden()
    page.reload()
    expect(page.locator("#count")).to_have_text("2 of 4 alerts")
    assert [row["spectrum_id"] for row in exported(page, "This list, as a target list")] == ["near", "drill"]


def test_facts_and_links_by_position(page, viewer):
    show(page, viewer, drawn("a", ra=0, dec=2.5, flags=["sky_residual"], metadata={"target": 2**63 + 1}))
    for fact in ("0.1000", "sky residual", str(2**63 + 1)):
        expect(page.locator("#facts")).to_contain_text(fact)
    links = [urlsplit(link.get_attribute("href")) for link in page.locator(".links a").all()]
    assert [link.hostname for link in links] == ["skyserver.sdss.org", "www.legacysurvey.org", "simbad.cds.unistra.fr"]
    skyserver, legacy, simbad = (parse_qs(link.query) for link in links)
    assert skyserver["ra"] + skyserver["dec"] == legacy["ra"] + legacy["dec"] == ["0.000000", "2.500000"]
    assert simbad["Coord"] == ["0.000000 +2.500000"]


def test_groups_show_their_members_and_a_notice_marks_the_open_alert(page, viewer):
    members = [drawn("alerted"), alert("quiet")]
    show(page, viewer, members[0], group_alert("emerging", members))
    expect(page.locator("#group td:first-child")).to_have_text(["alerted", "quiet"])
    page.locator("#group").get_by_role("link", name="alerted").click()
    expect_open(page, "alerted")
    expect(page.locator("#suspect")).to_be_hidden()
    viewer.add(group_alert("instrument", members[:1]))
    expect(page.locator(".row", has_text="suspect").locator(".name")).to_have_text(["alerted"])
    page.get_by_role("link", name="an instrument notice").click()
    expect(page.locator("#title .badge")).to_have_text("instrument")


def test_senders_text_stays_text(page, viewer):
    texts = dict.fromkeys(("summary", "survey", "object_id", "exposure_id", "alert_id", "model_version"), HOSTILE)
    hostile = drawn(HOSTILE, **texts, flags=[HOSTILE], metadata={HOSTILE: [HOSTILE]}, features=[feature(line=HOSTILE)])
    show(page, viewer, hostile, group_alert("emerging", [hostile], p_value=0.01))
    for part in ("#title", "#summary", "#facts", "#closeups", "#rows"):
        expect(page.locator(part)).to_contain_text("<img src=x")
    assert page.locator("main img, nav img").count() == 0
    page.keyboard.press("End")
    expect(page.locator("#group")).to_contain_text("<img src=x")
    assert page.locator("main img").count() == 0
    assert page.evaluate("window.hacked") is None

    # Were markup ever to get in, the content policy would still keep it from running.
    with page.expect_console_message(lambda line: "Content Security Policy" in line.text):
        page.locator("#summary").evaluate("(node, text) => { node.innerHTML = text }", HOSTILE)
    assert page.evaluate("window.hacked") is None
    page.faults.clear()


def test_ten_thousand_alerts_put_only_a_screenful_in_the_page(page, viewer):
    template = drawn("template")
    many = (
        template.model_copy(update={"spectrum_id": f"s{n}", "alert_id": f"id{n}", "p_value": n / 1e6})
        for n in range(10_000)
    )
    show(page, viewer, *many)
    expect(page.locator("#count")).to_have_text("10,000 alerts")
    expect_open(page, "s0")
    page.keyboard.press("End")
    expect_open(page, "s9999")
    expect(page.locator(".row[aria-current=true]")).to_be_in_viewport()
    assert page.locator(".row").count() < 40
    with page.expect_response("**/api/list?*") as poll:
        pass
    assert len(poll.value.body()) < 200
    page.get_by_label("p at most").fill("1e-4")
    expect(page.locator("#count")).to_have_text("101 of 10,000 alerts")
    page.keyboard.press("Enter")
    page.keyboard.press("j")
    expect_open(page, "s1")


def test_the_page_outlives_a_restart_of_its_server(page, port):
    with Viewer(port=port) as first:
        show(page, first, drawn("before"))
        expect_rows(page, "before")
    expect(page.locator("#status")).to_have_text("offline")
    with Viewer(port=port) as second:
        second.add(drawn("after"))
        expect_rows(page, "after")
