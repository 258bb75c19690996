"""Nothing that a person does is lost, or changed without their knowing."""

from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from broker.review.marks import MarkFile
from broker.view.server import Viewer
from tests.rig.alerts import alert, group_alert
from tests.rig.kafka import wait_until
from tests.rig.oddities import odd_alert
from tests.rig.page import download, drawn, expect_open, expect_rows, exported, set_offline, show, slow_page
from tests.rig.viewer import proxy


def stored():
    return {mark.record.spectrum_id: (mark.label, mark.note) for mark in MarkFile(Path("marks.sqlite")).read()}


def expect_stored(page, **marks):
    """The file comes to hold these marks, and still does when the page has nothing left to send."""
    wait_until(lambda: stored() == marks)
    page.wait_for_function("() => JSON.parse(sessionStorage.marks).every(entry => /saved|undone/.test(entry.state))")
    expect(page.locator("#marked")).not_to_have_text("not saved yet")
    assert stored() == marks


def three():
    return [drawn(name) for name in "abc"]


def test_a_note_written_while_the_viewer_is_down_warns_and_is_saved_when_it_is_back(page, port):
    with Viewer(port=port) as viewer:
        show(page, viewer, *three())
        expect_open(page, "a")
    page.keyboard.type("nkeep me\njk")
    expect(page.locator("#unsaved")).to_contain_text("the note “keep me” on a")
    expect(page.locator("#marked")).to_have_text("not saved yet")
    with page.expect_event("dialog") as warning:
        page.close(run_before_unload=True)
    assert warning.value.type == "beforeunload"
    warning.value.dismiss()
    with Viewer(port=port) as viewer:
        expect(page.locator("#unsaved")).to_contain_text("no alert with this address")
        viewer.add(drawn("a", alert_id="given by a new model"))
        expect_stored(page, a=(None, "keep me"))
        expect(page.locator("#unsaved")).to_be_hidden()


def test_a_note_outlives_back_forward_and_a_reload(page, viewer):
    show(page, viewer, *three())
    expect_open(page, "a")
    page.keyboard.type("jnon b")
    page.go_back()
    expect_open(page, "a")
    expect(page.get_by_label("Note")).to_have_value("")
    page.go_forward()
    expect(page.get_by_label("Note")).to_have_value("on b")
    expect_stored(page, b=(None, "on b"))
    page.keyboard.type("\njnon c")
    page.on("dialog", lambda warning: warning.accept())
    page.reload()
    expect_open(page, "c")
    expect_stored(page, b=(None, "on b"), c=(None, "on c"))


def test_a_restart_while_typing_keeps_the_alert_and_the_letters_in_the_note(page, port):
    with Viewer(port=port) as viewer:
        show(page, viewer, *three())
        expect_open(page, "a")
        page.keyboard.type("nhalf ")
    with Viewer(port=port) as viewer:
        viewer.add(drawn("b"))
        expect(page.locator("#nothing")).to_have_text("The viewer no longer has this alert.")
        with page.expect_response("**/api/list?*"):
            page.keyboard.type("a d")
        page.keyboard.type("ip")
        expect_open(page, "a")
        viewer.add(drawn("a"))
        expect(page.locator("#nothing")).to_be_hidden()
        page.keyboard.press("Enter")
        expect_stored(page, a=(None, "half a dip"))


def test_keys_apply_in_order_to_the_alert_that_was_chosen(page, viewer):
    MarkFile(Path("marks.sqlite")).add(drawn("c"), None, "dull", "old", "ada")
    show(page, viewer, *three(), drawn("d"))
    expect_open(page, "a")
    page.keyboard.type("ijnabout b\najdn, new\njiiadu")
    expect_stored(page, a=("interesting", ""), b=("artefact", "about b"), c=(None, "old, new"), d=("artefact", ""))


def test_keys_wait_for_the_list_that_was_asked_for(page, viewer):
    show(page, viewer, *three())
    expect_open(page, "a")
    page.get_by_label("Name").focus()
    page.keyboard.type("c\ninfoundd")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    expect_open(page, "c")
    expect_stored(page, c=("interesting", "found"))


def test_a_note_never_overwrites_one_that_its_writer_did_not_see(page, viewer):
    show(page, viewer, *three())
    expect_open(page, "a")
    page.keyboard.type("nmine")
    MarkFile(Path("marks.sqlite")).add(drawn("a"), None, "dull", "theirs", "ada")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Note")).to_have_value("theirs / mine")
    expect_stored(page, a=("dull", "theirs / mine"))


def test_no_control_keeps_the_keys(page, viewer):
    show(page, viewer, *three())
    expect_open(page, "a")
    page.get_by_role("button", name="Interesting").click()
    page.keyboard.type(" j ")
    page.get_by_role("button", name="Dull").focus()
    page.keyboard.type(" j ")
    expect_open(page, "c")
    expect_stored(page, a=("interesting", ""), b=("dull", ""))

    page.get_by_label("Sort by").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    page.keyboard.type("nfine\n")
    expect_stored(page, a=("interesting", ""), b=("dull", ""), c=(None, "fine"))
    expect(page.get_by_label("Sort by")).to_have_value("redshift")

    page.get_by_role("group", name="Kind").locator("summary").focus()
    for key in ("Enter", "Tab", "Tab", "Space", "k", "Space"):
        page.keyboard.press(key)
    expect_open(page, "b")
    assert "kind=misfit" in page.url
    expect(page.locator("details[open]")).to_have_count(0)


def test_undo_works_after_a_reload_and_another_tabs_note_or_says_why_not(page, viewer):
    show(page, viewer, *three())
    expect_open(page, "a")
    page.keyboard.type("ijd")
    expect_stored(page, a=("interesting", ""), b=("dull", ""))
    other = slow_page(page.context)
    other.goto(viewer.url)
    expect_open(other, "a")
    other.keyboard.type("nfrom elsewhere\nja")
    expect_stored(other, a=("interesting", "from elsewhere"), b=("artefact", ""))
    page.reload()
    expect_open(page, "b")
    page.keyboard.press("u")
    expect(page.locator("#failure")).to_contain_text("has changed its label since")
    page.keyboard.press("u")
    expect_open(page, "a")
    expect_stored(page, a=(None, "from elsewhere"), b=("artefact", ""))
    page.keyboard.press("u")
    expect(page.locator("#failure")).to_have_text("Nothing is left to undo in this tab.")


def test_a_mark_that_was_undone_offline_is_never_stored(page, viewer):
    show(page, viewer, *three())
    expect_open(page, "a")
    set_offline(page, True)
    page.keyboard.type("ijdnhm\n")
    expect(page.locator("#unsaved")).to_contain_text("interesting on a; dull on b; the note “hm” on b")
    page.keyboard.type("uu")
    set_offline(page, False)
    expect_stored(page, a=("interesting", ""))


def test_the_shortlist_has_the_marks_of_other_nights_and_the_one_just_made(page, viewer):
    earlier = drawn("last week")
    MarkFile(Path("marks.sqlite")).add(earlier, earlier.preview, "interesting", "", "ada")
    show(page, viewer, *three())
    expect_open(page, "a")
    page.keyboard.press("i")
    assert [row["spectrum_id"] for row in exported(page, "Shortlist, as a target list")] == ["last week", "a"]
    assert [row["spectrum_id"] for row in exported(page, "Only these, as a target list")] == ["a"]
    assert download(page, "Shortlist, with plots").count("<img ") == 2


def test_groups_and_notices_in_marks_and_exports(page, viewer):
    members, faulty = [drawn("alone"), alert("quiet"), drawn("unwanted")], drawn("faulty", p_value=0.01)
    group, notice = group_alert("emerging", members), group_alert("instrument", [faulty], p_value=0.02)
    show(page, viewer, group, members[0], members[2], faulty)
    expect_open(page, "3 spectra")
    page.keyboard.type("ina family\njjdji")
    expect(page.locator(".row.interesting .name")).to_have_text(["3 spectra", "faulty"])
    viewer.add(notice)
    expect(page.locator("#suspect")).to_be_visible()
    page.keyboard.type("ji")
    rows = exported(page, "Shortlist, as a target list")
    told = [(row["spectrum_id"], row["note"], row["instrument_notice"]) for row in rows]
    assert told == [("alone", "a family", ""), ("quiet", "a family", ""), ("faulty", "", notice.alert_id)]
    kinds = [(row["kind"], row["spectrum_id"]) for row in exported(page, "All marks, as a table")]
    assert kinds == [("emerging", ""), ("misfit", "unwanted"), ("misfit", "faulty"), ("instrument", "")]


def test_behind_a_proxy_each_user_marks_in_their_own_name(page):
    with (
        Viewer(trusted_proxies=["127.0.0.1"]) as viewer,
        proxy(viewer.url, "Zoë") as zoe,
        proxy(viewer.url, "bob") as bob,
    ):
        viewer.add(drawn("a"))
        with closing(slow_page(page.context)) as other:
            page.goto(zoe)
            other.goto(bob)
            expect_open(page, "a")
            page.keyboard.press("i")
            expect(other.locator("#marked")).to_contain_text("Zoë")
            other.keyboard.type("nagreed\n")
            expect(page.locator("#marked")).to_contain_text("bob")
            (row,) = exported(page, "Shortlist, as a target list")
            assert (row["mark"], row["note"], row["marked_by"]) == ("interesting", "agreed", "bob")


@pytest.mark.parametrize("start", [0, 1])
def test_sorted_for_you_a_note_leaves_the_place_as_it_was(page, viewer, start):
    names = [f"s{n}" for n in range(3)]
    show(page, viewer, *(odd_alert(name, line=5300) for name in names), query="?sort=for_you")
    expect_open(page, "s0")
    page.keyboard.type("j" * start + "nhm\n")
    expect(page.locator(".row.note .name")).to_have_text([names[start]])
    expect_rows(page, *names)
    page.keyboard.press("j")
    expect_open(page, names[start + 1])
