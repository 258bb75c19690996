"""The page stays true and usable while the network, the file and the list change under it."""

import shutil

from playwright.sync_api import expect

from broker.records.printed import json_line
from broker.view.server import Viewer
from broker.view.sources import FileSource
from tests.rig.alerts import alert, group_alert
from tests.rig.page import drawn, expect_open, expect_rows, set_offline, show, tick


def numbered(count, prefix="s", first_p=1e-5):
    return [alert(f"{prefix}{n}", p_value=first_p * (1 + n / count)) for n in range(count)]


def test_offline_it_says_so_hides_the_wrong_spectrum_and_catches_up(page, viewer):
    show(page, viewer, drawn("a", p_value=1e-6), drawn("b"), drawn("c", p_value=0.01))
    expect_open(page, "a")
    set_offline(page, True)
    page.keyboard.press("i")
    expect(page.locator("#unsaved")).to_contain_text("Not saved")
    page.locator(".row", has_text="in b").click()
    page.get_by_label("p at most").fill("0.001")
    expect(page.locator("#trouble")).to_contain_text("Offline")
    expect(page.locator("#figure")).to_have_css("opacity", "0")
    page.wait_for_url("**max_p=0.001*")
    set_offline(page, False)
    expect_rows(page, "a", "b")
    expect_open(page, "b")
    expect(page.locator("#trouble")).to_be_hidden()


def test_a_file_that_is_copied_over_or_scored_again_is_shown_whole(page, port, tmp_path):
    def write(path, *alerts):
        path.write_text("".join(json_line(each) + "\n" for each in alerts))
        return path

    path, b = tmp_path / "scores.jsonl", drawn("b", snr=11)
    with Viewer(FileSource(write(path, drawn("a", p_value=1e-6), b)), port=port) as viewer:
        page.goto(viewer.url + f"?alert={b.alert_id}")
        expect(page.locator("#facts")).to_contain_text("11.0")
        write(path, drawn("a", p_value=1e-6), b.model_copy(update={"snr": 22.0}))
        expect(page.locator("#facts")).to_contain_text("22.0")
        write(tmp_path / "v2", drawn("a", p_value=1e-6), drawn("b", snr=33, alert_id="of another model")).replace(path)
        expect(page.locator("#facts")).to_contain_text("33.0")
        shutil.copyfile(write(tmp_path / "longer", *map(drawn, "vwxyz")), path)
        expect_rows(page, *"vwxyz")
        expect_open(page, "v")
        expect(page.locator("#status")).to_have_text("scores.jsonl")


def test_a_click_survives_alerts_that_arrive_between_press_and_release(page, viewer):
    show(page, viewer, *numbered(3))
    expect_open(page, "s0")
    page.locator(".row", has_text="s2").hover()
    page.mouse.down()
    with page.expect_response(lambda response: "api/list" in response.url and "new0" in response.text()):
        viewer.add(*numbered(1, "new", 1e-9))
    page.evaluate("new Promise(resume => setTimeout(resume, 100))")
    page.mouse.up()
    expect_rows(page, "new0", "s0", "s1", "s2")
    expect_open(page, "s2")


def test_the_row_being_read_stays_put_while_alerts_arrive_above_it(page, viewer):
    show(page, viewer, *numbered(40))
    expect_open(page, "s0")
    page.keyboard.press("j")
    expect_open(page, "s1")
    row = page.locator(".row[aria-current=true]")
    place = row.bounding_box()
    for each in numbered(30, "new", 1e-9):
        viewer.add(each)
    expect(page.locator("#count")).to_have_text("70 alerts")
    assert row.bounding_box() == place
    page.get_by_role("button", name="30 new").click()
    expect(page.locator(".row", has_text="new0")).to_be_in_viewport()


def test_a_wrong_filter_is_marked_in_plain_words_and_the_rest_work(page, viewer):
    show(page, viewer, drawn("misfit"), drawn("near", kind="rare", redshift=0.01), drawn("far", kind="rare"))
    page.get_by_label("p at most").fill("tiny")
    expect(page.locator("#complaint")).to_have_text("“p at most” is ignored: give a number.")
    expect(page.get_by_label("p at most")).to_have_attribute("aria-invalid", "true")
    tick(page, "Kind", "rare")
    expect_rows(page, "near", "far")
    page.reload()
    page.get_by_label("z to").fill("0.05")
    expect_rows(page, "near")


def test_typing_slowly_keeps_the_place_and_back_undoes_the_filter(page, viewer):
    show(page, viewer, *numbered(40), alert("weak", p_value=0.5))
    expect_open(page, "s0")
    for _ in range(3):
        page.keyboard.press("PageDown")
    expect_open(page, "s30")
    page.get_by_label("p at most").press_sequentially("0")
    expect(page.locator("#count")).to_have_text("0 of 41 alerts")
    page.get_by_label("p at most").press_sequentially(".01")
    expect(page.locator("#count")).to_have_text("40 of 41 alerts")
    expect_open(page, "s30")
    expect(page.locator(".row[aria-current=true]")).to_be_in_viewport()
    assert "max_p=0.01" in page.locator(".row").first.get_attribute("href")
    page.go_back()
    expect(page.locator("#count")).to_have_text("41 alerts")
    expect_open(page, "s30")
    assert "max_p" not in page.locator(".row").first.get_attribute("href")
    page.go_back()
    expect_open(page, "s0")


def test_tab_passes_through_the_list_to_every_control(page, viewer):
    show(page, viewer, drawn("a", ra=1, dec=2, p_value=1e-9), *numbered(200))
    expect(page.locator("#closeups button")).to_be_visible()
    page.get_by_label("Sort by").focus()
    reached = []
    for _ in range(14):
        page.keyboard.press("Tab")
        reached.append(page.evaluate("document.activeElement.id || document.activeElement.textContent"))
    assert {"list", "note", "observed", "SkyServer"} <= set(reached)


def test_in_a_small_window_the_list_and_the_plot_are_both_in_sight(page, viewer):
    page.set_viewport_size({"width": 700, "height": 800})
    show(page, viewer, *(drawn(f"s{n}") for n in range(20)))
    expect_open(page, "s0")
    page.keyboard.press("End")
    expect_open(page, "s19")
    for part in ("#plot", ".row[aria-current=true]"):
        expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
    page.keyboard.press("Space")
    expect(page.locator("#facts dl").first).to_be_in_viewport()
    page.keyboard.press("z")
    expect(page.locator("#plot")).to_be_in_viewport(ratio=0.99)
    page.get_by_role("button", name="Filters").click()
    expect(page.get_by_label("Cone")).to_be_in_viewport()


def test_on_a_phone_a_members_name_is_whole_and_it_opens_at_its_top(page, viewer):
    page.set_viewport_size({"width": 380, "height": 700})
    members = [drawn(f"sdss-2744-54272-05{n:02}-26", ra=10 + n, dec=2) for n in range(30)]
    show(page, viewer, members[-1], group_alert("emerging", members))
    link = page.locator("#group").get_by_role("link", name=members[-1].spectrum_id)
    assert link.bounding_box()["height"] < 25
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    link.click()
    expect_open(page, members[-1].spectrum_id)
