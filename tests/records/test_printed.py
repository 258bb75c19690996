import csv

from hypothesis import given
from hypothesis import strategies as st

from broker import Filter
from broker.records.alert import Alert
from broker.records.printed import TARGET_COLUMNS, csv_rows, json_line, one_line, target_rows
from tests.rig.alerts import HOSTILE, alert, group_alert, score


def targets(record):
    return list(csv.DictReader(csv_rows(record).splitlines(), TARGET_COLUMNS))


@given(st.text(min_size=1, max_size=60) | st.just(HOSTILE))
def test_any_text_stays_on_one_printable_line(text):
    record = alert(text, survey=text, flags=[text])
    assert all(render(record).isprintable() for render in (one_line, csv_rows))
    assert all(" " <= character <= "\x7f" for character in json_line(record))
    assert Alert.model_validate_json(json_line(record)) == record


def test_a_spreadsheet_gets_no_formula_and_keeps_negative_numbers():
    (row,) = targets(alert(HOSTILE, ra=1.5, dec=-2.5))
    assert (row["spectrum_id"][:3], row["dec"]) == ("'=<", "-2.5")


def test_a_group_lists_its_members_as_targets_and_a_notice_lists_none():
    members = [alert("a", ra=1, dec=2), alert("b", ra=3, dec=4)]
    rows = targets(group_alert("emerging", members))
    assert [(row["spectrum_id"], row["ra"]) for row in rows] == [("a", "1.0"), ("b", "3.0")]
    (row,) = targets(group_alert("instrument", members, ra=1, dec=2))
    assert (row["kind"], row["spectrum_id"], row["ra"]) == ("instrument", "", "")


def test_a_member_has_its_own_date_and_is_listed_only_if_the_filter_covers_it():
    near = alert("near", redshift=0.02, observed_at="2026-03-01T04:00:00Z", snr=30)
    group = group_alert("emerging", [alert("far"), near], observed_at="2020-01-01T00:00:00Z", snr=5)
    (row,) = target_rows(group, Filter(max_redshift=0.05))
    assert (row["spectrum_id"], row["observed_at"], row["snr"]) == ("near", "2026-03-01T04:00:00+00:00", 30)


def test_lines_for_groups_and_scores():
    members = [alert(f"m{n}") for n in range(12)]
    emerging = "emerging    p=1.0e-08  12 spectra  they share a line  (most typical: m0)"
    assert one_line(group_alert("emerging", members)) == emerging
    assert one_line(group_alert("instrument", members)).endswith("m8, m9 and 2 more)")
    artefact = score("s", verdict="artefact", p_value=None, reason="a step", flags=["arm_step"], purpose="test")
    assert one_line(artefact).split() == ["artefact", "s", "[test]", "a", "step", "[arm_step]"]


def test_a_doubtful_name_and_a_found_redshift_say_so():
    def line(confidence):
        return one_line(alert("a", looks_like="star", redshift=None, match={"confidence": confidence, "redshift": 0.2}))

    assert "z=0.2000 (found)  like=star?  " in line(0.89)
    assert "like=star  " in line(0.9)
