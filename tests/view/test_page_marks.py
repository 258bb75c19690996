"""From alerts to a target list, in the page."""

from playwright.sync_api import expect

from broker.records.printed import json_line
from broker.view.server import Viewer
from broker.view.sources import FileSource
from tests.rig.alerts import HOSTILE, group_alert
from tests.rig.oddities import odd_alert, odd_score
from tests.rig.page import download, drawn, expect_open, expect_rows, exported, show, tick


def expect_marks(page, label, *names):
    expect(page.locator(f".row.{label} .name")).to_have_text(list(names))


def test_one_key_marks_an_object_for_good_and_another_undoes_it(page, port):
    with Viewer(port=port) as viewer:
        show(page, viewer, drawn("a", object_id="A"), drawn("b"), drawn("a again", object_id="A"))
        expect_open(page, "a")
        page.keyboard.press("i")
        page.keyboard.press("n")
        page.keyboard.type("did a 10 Å line fade?\n")
        expect_marks(page, "interesting", "a", "a again")
        page.keyboard.press("d")
        expect_marks(page, "dull", "a", "a again")
        page.keyboard.press("j")
        expect_open(page, "b")
        page.keyboard.press("u")
        expect_marks(page, "interesting", "a", "a again")
        expect_open(page, "a")
    with Viewer(port=port) as viewer, Viewer() as colleagues:
        later = drawn("a, by a new model", object_id="A", model_version="v2")
        colleagues.add(later)
        show(page, viewer, later)
        expect(page.get_by_label("Note")).to_have_value("did a 10 Å line fade?")
        with page.context.browser.new_page() as other:
            other.goto(colleagues.url)
            other.get_by_role("button", name="Artefact").click()
            expect_marks(page, "artefact", later.spectrum_id)


def test_a_visitor_who_may_only_read_is_told_so(page, port):
    with Viewer(port=port, trusted_proxies=["127.0.0.1"]) as viewer:
        show(page, viewer, drawn("a"))
        expect_open(page, "a")
        expect(page.get_by_role("button", name="Interesting")).to_be_disabled()
        page.keyboard.press("i")
        expect(page.locator("#failure")).to_contain_text("read-only")


def test_working_through_the_unmarked_skips_none(page, viewer):
    show(page, viewer, *map(drawn, "abcd"), query="?mark=unmarked")
    expect_open(page, "a")
    page.keyboard.press("j")
    expect_open(page, "b")
    page.keyboard.press("d")
    expect_rows(page, *"acd")
    page.keyboard.press("j")
    expect_open(page, "c")


def test_the_shortlist_is_one_page_that_needs_nothing_else(page, viewer, tmp_path):
    chosen = drawn("chosen", ra=10.5, dec=-1.25, snr=12.5, observed_at="2026-03-01T04:00:00Z", looks_like="supernova")
    show(page, viewer, chosen, drawn("passed over"))
    expect_open(page, "chosen")
    page.get_by_label("Note").fill(note := HOSTILE.partition("\x1b")[0])
    page.get_by_role("button", name="Interesting").click()
    expect_marks(page, "interesting", "chosen")
    (row,) = exported(page, "Shortlist, as a target list")
    cells = [row[column] for column in ("ra", "dec", "observed_at", "snr", "looks_like", "note")]
    assert cells == ["10.5", "-1.25", "2026-03-01T04:00:00+00:00", "12.5", "supernova", f"'{note}"]

    (tmp_path / "sent.html").write_text(download(page, "Shortlist, with plots"))
    with page.context.browser.new_page(offline=True) as reader:
        reader.goto((tmp_path / "sent.html").as_uri())
        expect(reader.locator("h2")).to_have_text(["1. chosen"])
        expect(reader.locator(".note")).to_contain_text(note)
        assert reader.locator("img").evaluate("image => image.naturalWidth") > 500


def test_an_export_with_a_group_has_only_targets_that_pass_and_each_once(page, viewer):
    alone, quiet, far = drawn("alone", redshift=0.03), drawn("quiet", redshift=0.04), drawn("far", redshift=0.2)
    groups = group_alert("emerging", [far, alone, quiet]), group_alert("emerging", [quiet, far])
    show(page, viewer, alone, *groups, query="?max_redshift=0.05")
    expect(page.locator("#count")).to_have_text("3 alerts")
    rows = exported(page, "This list, as a target list")
    assert [(row["spectrum_id"], row["kind"]) for row in rows] == [("quiet", "emerging"), ("alone", "misfit")]


def test_for_you_leads_on_to_the_kind_that_was_liked(page, viewer):
    kinds = {"bump": {"bump": 4500}, "line": {"line": 5300}}
    alerts = [
        odd_alert(f"{kind} {n}", {"p_value": 10.0 ** (n - 9)}, seed=n, **kinds[kind])
        for n in range(3)
        for kind in kinds
    ]
    show(page, viewer, *alerts, query="?sort=for_you")
    expect_open(page, "bump 0")
    page.keyboard.press("d")
    expect(page.locator(".row .name").last).to_have_text("bump 0")
    page.keyboard.press("j")
    expect(page.locator("#title")).to_contain_text("line")
    page.keyboard.press("i")
    expect(page.locator(".row .name")).to_contain_text(["line", "line", "bump", "bump", "line", "bump 0"])


def test_more_like_this_reaches_spectra_that_did_not_alert(page, port, tmp_path):
    records = [odd_alert("loud", line=5300), odd_alert("other", bump=4500), odd_score("quiet", line=5302, strength=5)]
    aside = odd_score("aside", {"verdict": "artefact", "reason": "a step", "p_value": None, "embedding": None})
    (path := tmp_path / "scores.jsonl").write_text("\n".join(map(json_line, [*records, aside])))
    with Viewer(FileSource(path), port=port) as viewer:
        page.goto(viewer.url + "?name=loud&max_p=0.001")
        expect_rows(page, "loud")
        expect_open(page, "loud")
        page.keyboard.press("m")
        expect(page.locator("#cut")).to_be_hidden()
        expect(page.locator(".row .name")).to_contain_text(["loud", "quiet", "other"])
        page.get_by_role("button", name="Back to the list").click()
        expect_rows(page, "loud")
        page.get_by_label("Name").fill("")
        page.get_by_label("p at most").fill("")
        expect_rows(page, "loud", "other")
        tick(page, "Verdict", "artefact")
        expect_rows(page, "aside")
        page.go_back()
        page.get_by_label("Name").fill("QUI")
        expect_rows(page, "quiet")


def test_more_like_this_says_where_it_stops(page, viewer):
    show(page, viewer, *(odd_alert(f"s{n}", seed=n, line=5300) for n in range(60)))
    expect_open(page, "s0")
    page.keyboard.press("m")
    expect(page.locator("#count")).to_have_text("51 spectra")
    expect(page.locator("#cut")).to_have_text("There may be more: only the nearest are listed.")
