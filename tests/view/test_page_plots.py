"""What the page draws."""

import numpy as np
import pytest
from playwright.sync_api import expect

from broker.model.recipe import Recipe
from broker.model.training.trainer import train
from broker.records.alert import Alert, Residual
from broker.records.assessment import Counterpart, Match
from broker.records.change import Change, Visit
from broker.records.preview import Preview
from broker.spectra.simulate import simulate
from tests.rig.alerts import HOSTILE, alert, feature, group_alert, preview
from tests.rig.page import curves, drawn, expect_open, expect_rows, expect_view, layout, show, tick


def labels(page):
    return page.locator("#plot .annotation").all_text_contents()


def test_each_range_has_a_caption_and_shows_its_feature(page, viewer):
    wavelength = np.arange(3700.0, 8000, 10)
    flux = 1 + 0.01 * np.sin(wavelength) + 0.2 * (wavelength == 6620) + 30 * (wavelength == 6560)
    with_gap = [None if 4900 < at < 5100 else value for at, value in zip(wavelength, flux, strict=True)]
    drawing = Preview(wavelength=wavelength, flux=with_gap, model=np.ones(len(flux)), noise=np.full(len(flux), 0.01))
    places = [6620, 5000, 4000, 4400, 7000, 7500]
    show(page, viewer, alert("a", preview=drawing, features=[feature(at - 3, at + 3) for at in places]))
    expect(page.locator("#closeups .caption")).to_contain_text([f"{at - 3}–{at + 3} Å" for at in places])
    expect(page.locator("#legend")).to_contain_text("±1σ noise")
    for rank, at in enumerate(places, 1):
        page.keyboard.press("z")
        expect(page.locator("#range")).to_have_text(f"Range {rank} of 6: excess 9.0σ{at - 3}–{at + 3} Å")
        (first, last), (low, high) = (layout(page)[axis]["range"] for axis in ("xaxis", "yaxis"))
        assert sum(first <= x <= last and y is not None for x, y in zip(wavelength, with_gap, strict=True)) >= 20
        if at == 6620:
            assert first < 6560 < last
            assert 0.8 < low < 1
            assert 1.2 < high < 1.5


def test_a_typed_axis_limit_keeps_its_zeros(page, viewer):
    show(page, viewer, drawn("a"))
    expect_view(page, 3700, 8000)
    page.locator("#plot .edrag").first.click()
    page.locator("[contenteditable=true]").press_sequentially("7000")
    page.keyboard.press("Enter")
    expect_view(page, 3700, 7000)


def test_the_summary_follows_the_frame(page, viewer):
    show(page, viewer, drawn("a", summary="Emission at 5000 Å (12σ); broad excess at 6000–7000 Å; z = 0.100"))
    expect_open(page, "a")
    page.keyboard.press("f")
    observed = "Emission at 5500 Å (12σ); broad excess at 6600–7700 Å; z = 0.100 (observed frame)"
    expect(page.locator("#summary")).to_have_text(observed)


def test_filters_take_what_the_page_prints_and_zeros_are_no_position(page, viewer):
    placed = drawn("placed", ra=150.123456, dec=-19.87654)
    show(page, viewer, placed, drawn("zeros", ra=0, dec=0, p_value=0.01, features=[feature()]))
    expect_open(page, "placed")
    position = page.locator("dt:text('Position') + dd").text_content()
    page.keyboard.press("j")
    expect_open(page, "zeros")
    assert page.locator(".links a").count() == 0
    for field, text in [("Cone", position), ("Feature", "6565 Å")]:
        page.get_by_label(field).fill(text)
        expect_rows(page, "placed")
        page.get_by_label(field).fill("")
        expect_rows(page, "placed", "zeros")


def test_a_group_whose_members_never_alerted_shows_what_they_share(page, viewer):
    group = group_alert("emerging", [alert("a"), alert("b")], features=[feature()])
    shared = {"wavelength": [4000, 5400, 7000], "strength": [0, 2, 0], "low": [-1, 1, -1], "high": [1, 3, 1]}
    extras = {"residual": Residual(frame="rest", peaks=[(5410, 4.5)], **shared), "redshift_range": (0.026, 0.193)}
    show(page, viewer, group.model_copy(update={"group": group.group.model_copy(update=extras)}))
    expect(page.locator("#facts")).to_contain_text("0.026 to 0.193")
    drawing = curves(page, "#common-plot")
    assert (drawing["median"], drawing["peaks"]) == ([0, 2, 0], [4.5])
    expect(page.locator("#common-plot .main-svg").first).to_be_in_viewport()


def test_a_match_is_told_drawn_and_its_lines_named(page, viewer):
    drawing = preview(400).model_copy(update={"component": [0.2] * 400, "lines": [("Si II", 6150), (HOSTILE, 4200)]})
    match = Match(type="Ia", phase=-3, light_share=0.2, significance=11, runner_up="broad_lines")
    known = Counterpart(name="SN 2007xx", separation=0.84, catalog="tns.csv")
    show(page, viewer, drawn("a", looks_like="supernova", match=match, preview=drawing, known=known))
    for fact in ("supernova", "Ia", "−3 days", "20%", "11.0σ", "broad lines", "SN 2007xx", "0.8", "tns.csv"):
        expect(page.locator("#facts")).to_contain_text(fact)
    assert curves(page)["with the match"] == pytest.approx([1.2] * 400)
    expect(page.locator("#legend")).to_contain_text("model + supernova")
    assert "Si II" in labels(page)
    assert any("<img src=x" in label for label in labels(page))


@pytest.mark.parametrize(("declared", "named", "unnamed"), [("quasar", "C IV", "Mg b"), ("STAR", "Mg b", "[O III]")])
def test_lines_are_named_for_the_class(page, viewer, declared, named, unnamed):
    wide = preview(400).model_copy(update={"wavelength": np.linspace(1100, 7000, 400).tolist()})
    show(page, viewer, drawn("a", spectral_class=declared, preview=wide))
    expect_view(page, 1100, 7000)
    assert named in labels(page)
    assert unnamed not in labels(page)


def test_a_change_shows_both_epochs_and_the_history(page, viewer):
    visits = [Visit(spectrum_id=f"epoch {year}", observed_at=f"{year}-05-01T00:00:00Z") for year in (2003, 2012, 2021)]
    change = Change(earlier=visits[1], days=3287, brightness_ratio=0.4, earlier_flux=[2.5] * 400, history=visits)
    before = drawn("epoch 2012", kind="changed", change=change, alert_id="of a change", p_value=0.01)
    show(page, viewer, drawn("epoch 2021", kind="changed", observed_at=visits[2].observed_at, change=change), before)
    expect(page.locator("#legend")).to_contain_text("later, 2021-05-01earlier, 2012-05-01")
    expect(page.locator("#history td:first-child")).to_have_text([visit.spectrum_id for visit in visits])
    expect(page.locator("#facts")).to_contain_text("×0.40")
    page.locator("#history").get_by_role("link", name="epoch 2012").click()
    expect_open(page, "epoch 2012")


def test_a_doubtful_name_reads_as_doubtful_and_type_and_confidence_filter(page, viewer):
    def supernova(name, **match):
        drawing = preview(400).model_copy(update={"component": [0.2] * 400})
        return drawn(name, looks_like="supernova", match=Match(**match), preview=drawing)

    unsure = supernova("unsure", type="Ibc", confidence=0.899, redshift=0.031, redshift_error=0.0042)
    show(page, viewer, unsure, supernova("sure", type="II", subtype="IIn", confidence=0.97), drawn("nameless"))
    for fact in ("supernova?", "89%, doubtful", "0.0310 ± 0.004"):
        expect(page.locator("#facts")).to_contain_text(fact)
    expect(page.locator("#legend")).to_contain_text("model + supernova?")
    expect(page.locator(".row", has_text="doubtful").locator(".name")).to_have_text(["unsure"])
    page.get_by_label("Confidence from").fill("0.9")
    expect_rows(page, "sure")
    expect(page.locator("#facts")).to_contain_text("supernovaConfidence97%TypeII (IIn)")
    page.get_by_label("Confidence from").fill("")
    tick(page, "Type", "Ibc")
    expect_rows(page, "unsure")


def test_a_redshift_that_was_found_stands_in_for_none(page, viewer):
    found = {"redshift": None, "preview": preview(400).model_copy(update={"redshift": 0.25})}
    unknown = {"redshift": None, "preview": preview(400).model_copy(update={"redshift": 0, "frame": "observed"})}
    show(page, viewer, drawn("found", match=Match(redshift=0.25), **found), drawn("unknown", **unknown))
    expect(page.locator("#facts")).to_contain_text("none givenFound at z0.2500")
    page.keyboard.press("f")
    expect_view(page, 4625, 10_000)
    page.keyboard.type("fj")
    expect_open(page, "unknown")
    assert (layout(page)["xaxis"]["title"]["text"], labels(page)) == ("Observed wavelength (Å)", [])
    page.get_by_label("z from").fill("0.2")
    expect_rows(page, "found")


def test_menus_offer_whatever_the_alerts_say_to_keep_or_leave_out(page, viewer):
    show(
        page,
        viewer,
        drawn("star", looks_like="star", population="galaxies"),
        drawn("quarry", looks_like="my_quarry", population="quasars", kind="of_a_later_release", flags=["new_flag"]),
        drawn("plain", population="galaxies"),
    )
    for menu, choice, left in [
        ("Looks like", "not star", ["quarry", "plain"]),
        ("Looks like", "my quarry", ["quarry"]),
        ("Flag", "not new flag", ["star", "plain"]),
        ("Kind", "of a later release", ["quarry"]),
        ("Population", "galaxies", ["star", "plain"]),
    ]:
        tick(page, menu, choice)
        expect_rows(page, *left)
        tick(page, menu, choice)
        expect_rows(page, "star", "quarry", "plain")


@pytest.mark.parametrize(("headline", "rare_share"), [("continuum unlike any", 0.05), ("of a rare family", 0.5)])
def test_a_real_alert_is_shaded_where_it_departs_from_the_model_that_is_drawn(page, viewer, headline, rare_share):
    model = train(simulate(800, seed=1234), Recipe(rare_share=rare_share))
    scored = model.assess(simulate(2000, seed=7), alert_rate=0.15)
    alerts = [Alert.of(each) for each in scored if each.explanation and headline in each.explanation.summary][:3]
    assert len(alerts) == 3
    show(page, viewer, *alerts)
    for each in alerts:
        page.locator(".row", has=page.get_by_text(each.spectrum_id, exact=True)).click()
        expect_open(page, each.spectrum_id)
        residual, (first, last) = np.array(curves(page)["residual"], float), each.features[0].rest
        shade = next(shape for shape in layout(page)["shapes"] if shape["type"] == "rect")
        inside = [shade["x0"] <= at <= shade["x1"] for at in each.preview.wavelength]
        assert np.sign(np.nanmean(residual[inside])) == {"excess": 1, "deficit": -1}[shade["name"]]
        assert last - first > 40 or "rare" in headline
