"""`promtool test rules` on days in a broker's life. Each names every alert that fires, and no other may."""

import re
import shutil
import subprocess
from itertools import accumulate
from pathlib import Path

import pytest
import yaml

from tests.parts import ROOT, program
from tests.rig.kubernetes import CHART, EVERYTHING, render

PREFIX = "NoveltyBroker"
DRIFT = 'population_drift_ratio{population="sdss-galaxy",quantity="snr"}'
HOUR = 60
START = 30
"""Time is in minutes, and trouble begins at this one."""


class Instance:
    """A healthy, idle instance. A test replaces its series with functions of the minute; None is a failed scrape."""

    def __init__(self, role, pod="a"):
        self.labels = f'namespace="sky",job="novelty-broker-{role}",pod="{pod}"'
        self.up = lambda minute: 1
        self.series = {"ready": lambda minute: 1, "last_commit_timestamp_seconds": lambda minute: 60 * minute}
        quiet = ["lag_messages", "model_stale", 'kafka_errors_total{kind="data_expired"}']
        if role == "serve":
            quiet += ['inputs_total{verdict="normal"}', 'inputs_total{verdict="rejected"}']
            quiet += ['alerts_total{kind="misfit"}', "expected_alerts_total"]
        elif role == "watch":
            quiet += [DRIFT, 'watched_records_total{outcome="counted"}']
        self.series |= dict.fromkeys(quiet, lambda minute: 0)

    def scores(self, spectra, alerts=0.01, rejected=0.02, no_signal=0.15, forgiving=0.1):
        shares = {'inputs_total{verdict="normal"}': 1 - rejected, 'inputs_total{verdict="rejected"}': rejected}
        shares |= {'alerts_total{kind="misfit"}': alerts, "expected_alerts_total": 0.01 * (1 - rejected)}
        shares |= {'unjudged_total{reason="rejected"}': rejected, 'unjudged_total{reason="no_signal"}': no_signal}
        self.counts(spectra, shares | {'artefacts_total{flag="forgiving"}': forgiving})

    def population(self, name, spectra, alerts=0.01, looks_like="unexplained"):
        label = f'population="{name}"'
        shares = {f"population_inputs_total{{{label}}}": 1, f"population_expected_alerts_total{{{label}}}": 0.01}
        self.counts(spectra, shares | {f'named_alerts_total{{{label},looks_like="{looks_like}"}}': alerts})

    def compares(self, epochs, changed=0.01):
        shares = {'tracked_epochs_total{outcome="compared"}': 1, 'alerts_total{kind="changed"}': changed}
        self.counts(epochs, shares | {"expected_changes_total": 0.01})

    def counts(self, inputs, shares):
        self.series |= {name: lambda minute, share=share: share * inputs(minute) for name, share in shares.items()}

    def samples(self, minutes):
        """For promtool. A counter's function gives what is added in each minute."""
        up = [self.up(minute) for minute in range(minutes + 1)]
        yield {"series": f"up{{{self.labels}}}", "values": " ".join("stale" if u is None else str(u) for u in up)}
        for selector, function in self.series.items():
            name, _, labels = selector.rstrip("}").partition("{")
            values = map(function, range(minutes + 1))
            values = accumulate(values) if name.endswith("_total") else values
            text = " ".join(f"{value:f}" if alive else "stale" for value, alive in zip(values, up, strict=True))
            yield {"series": f"novelty_broker_{name}{{{self.labels},{labels}}}", "values": text}


def change(before, after, at=START):
    return lambda minute: before if minute < at else after


def burst(size, every=10**6):
    return lambda minute: size * (minute % every == START % every)


def frozen(minute):
    return 60 * min(minute, START)


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    """The rules as the chart installs them."""
    path = tmp_path_factory.mktemp("rules") / "rules.yaml"
    path.write_text(yaml.dump(render(EVERYTHING)["PrometheusRule", "rules"]["spec"]))
    return path


@pytest.fixture
def serve():
    return Instance("serve")


@pytest.fixture
def watch():
    return Instance("watch")


@pytest.fixture
def track():
    return Instance("track")


@pytest.fixture
def expect(rules, serve, watch, track, tmp_path):
    def check(minutes, *names, since=None, others=()):
        """These alerts fire at the end, and no others at any time. With `since`, they have fired from that minute."""
        firing = 'ALERTS{alertstate="firing"}'
        ever = f"group by (alertname) (last_over_time({firing}[{minutes + 1}m]))"
        expected = [{"labels": f'{{alertname="{PREFIX}{name}"}}', "value": 1} for name in names]
        queries = [(ever, minutes, expected), (ever, START, [])]
        moments = range(minutes if since is None else since, minutes + 1)
        queries += [(f"group by (alertname) ({firing})", minute, expected) for minute in moments]
        test = {
            "interval": "1m",
            "input_series": [series for each in (serve, watch, track, *others) for series in each.samples(minutes)],
            "promql_expr_test": [{"expr": e, "eval_time": f"{at}m", "exp_samples": found} for e, at, found in queries],
        }
        (tmp_path / "test.yaml").write_text(yaml.dump({"rule_files": [str(rules)], "tests": [test]}))
        command = [program("promtool", "install Debian's prometheus"), "test", "rules", tmp_path / "test.yaml"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr

    return check


def test_a_night_and_an_idle_day_raise_nothing(serve, watch, track, expect):
    serve.population("sdss-galaxy", change(200, 0, at=8 * HOUR), looks_like="wrong_redshift")
    track.compares(change(50, 0, at=8 * HOUR))
    serve.scores(change(200, 0, at=8 * HOUR))
    watch.series['watched_records_total{outcome="counted"}'] = change(200, 0, at=8 * HOUR)
    expect(32 * HOUR)


@pytest.mark.parametrize("every", [10**6, 15], ids=["once", "each exposure"])
def test_a_burst_of_5000_raises_nothing(serve, watch, expect, every):
    """A slow instance takes three minutes over each, and the field is odd: thrice the alerts, and many rejections."""
    arriving = burst(5000, every)
    serve.series["lag_messages"] = lambda minute: sum(arriving(minute - age) * (3 - age) / 3 for age in range(3))
    serve.scores(lambda minute: sum(arriving(minute - age) / 3 for age in (1, 2, 3)), alerts=0.03, rejected=0.15)
    expect(4 * HOUR)


def test_one_odd_exposure_at_dawn_is_no_drift(watch, expect):
    watch.series['watched_records_total{outcome="counted"}'] = burst(5000)
    watch.series[DRIFT] = change(0, 0.8)
    expect(6 * HOUR)


def test_a_few_spectra_make_no_storm_and_no_wave_of_rejections(serve, expect):
    serve.scores(burst(40), alerts=0.5, rejected=0.5, no_signal=0.5, forgiving=0.5)
    expect(2 * HOUR)


def test_a_rollout_and_a_short_outage_raise_nothing(serve, watch, expect):
    successor = Instance("serve", pod="b")
    serve.up, successor.up = change(1, None), change(None, 1)
    successor.series["last_commit_timestamp_seconds"] = lambda minute: 60 * minute * (minute > START + 2)
    watch.up = lambda minute: 0 if START <= minute < START + 3 else 1
    expect(2 * HOUR, others=[successor])


@pytest.mark.parametrize(
    "up",
    [change(1, None), change(1, 0), lambda minute: int(minute < START or minute % 4 == 0)],
    ids=["gone", "unreachable", "crash loop"],
)
@pytest.mark.parametrize(("role", "name"), [("serve", "Down"), ("watch", "WatchDown"), ("track", "TrackDown")])
def test_dead(request, expect, role, name, up):
    request.getfixturevalue(role).up = up
    expect(START + 30, name, since=START + 15)


def test_stalled_by_an_outage_of_kafka(serve, watch, track, expect):
    for each in (serve, watch, track):
        each.series |= {"last_commit_timestamp_seconds": frozen, "ready": change(1, 0)}
    expect(START + 13, "Stalled", "WatchDown", "TrackDown")


@pytest.mark.parametrize("holds_partitions", [True, False])
def test_one_stalled_instance_matters_while_it_holds_partitions(serve, expect, holds_partitions):
    serve.series |= {"last_commit_timestamp_seconds": frozen, "ready": change(1, int(holds_partitions))}
    expect(START + 8, *["Stalled"] * holds_partitions, others=[Instance("serve", pod="b")])


def test_lagging(serve, expect):
    serve.scores(change(0, 10_000))
    serve.series["lag_messages"] = lambda minute: 10_000 * max(0, minute - START)
    expect(START + 22, "Lagging")


@pytest.mark.parametrize("at_start", [False, True], ids=["while running", "before the first scrape"])
def test_expired_spectra(serve, expect, at_start):
    serve.series['kafka_errors_total{kind="data_expired"}'] = lambda minute: minute == START + 1
    other = Instance("serve", pod="b")
    if at_start:
        serve.up = change(None, 1, at=START + 1)
    expect(START + 50, "SpectraExpired", since=START + 1, others=[other])


@pytest.mark.parametrize(
    ("name", "shares"),
    [
        ("AlertStorm", {"alerts": 0.1}),
        ("Silent", {"alerts": 0}),
        ("ManyRejections", {"rejected": 0.3}),
        ("ManyUnjudged", {"no_signal": 0.98}),
        ("ManyUnfamiliar", {"forgiving": 0.3}),
    ],
)
def test_a_burst_that_goes_wrong(serve, expect, name, shares):
    serve.scores(burst(5000), **shares)
    expect(START + 11, name)


@pytest.mark.parametrize(
    ("name", "shares"),
    [
        ("AlertStorm", {"alerts": 0.1}),
        ("Silent", {"alerts": 0}),
        ("WrongRedshifts", {"alerts": 0.05, "looks_like": "wrong_redshift"}),
    ],
)
def test_trouble_in_one_population_is_not_hidden_by_the_others(serve, expect, name, shares):
    serve.scores(burst(50_000))
    serve.population("desi-galaxy", burst(45_000))
    serve.population("desi-quasar", burst(5_000), **shares)
    expect(START + 11, name)


def test_a_missing_topic(serve, expect):
    serve.series['topic_missing{role="epochs"}'] = change(0, 1)
    expect(START + 30, "TopicMissing")


def test_no_spectra_for_days(expect):
    expect(73 * HOUR, "NoSpectra")


def test_failed_model_load(serve, expect):
    serve.series["model_stale"] = change(0, 1)
    expect(START + 10, "ModelLoadFailed")


def test_drift(watch, expect):
    watch.series['watched_records_total{outcome="counted"}'] = burst(5000, every=15)
    watch.series[DRIFT] = change(0.1, 0.4)
    expect(START + 3 * HOUR, "Drift")


def test_blind_watch(watch, expect):
    watch.series['watched_records_total{outcome="no_reference"}'] = burst(5000)
    expect(START + 10, "WatchBlind")


@pytest.mark.parametrize("kind", ["data_expired", "topic_recreated"])
def test_scores_that_were_deleted_unread(watch, expect, kind):
    watch.series[f'kafka_errors_total{{kind="{kind}"}}'] = lambda minute: minute == START + 1
    expect(START + 50, "WatchMissedScores", since=START + 1)


@pytest.mark.parametrize("growing", [True, False], ids=["falling behind", "a burst"])
def test_track_lagging(track, expect, growing):
    track.compares(change(0, 1_000))
    track.series["lag_messages"] = lambda minute: (
        1_000 * max(0, minute - START if growing else (START + 20 - minute) * (minute > START))
    )
    expect(START + 50, *["TrackLagging"] * growing)


def test_a_storm_of_changes(track, expect):
    track.compares(burst(5000), changed=0.1)
    expect(START + 11, "TrackStorm")


def test_blind_track(track, expect):
    track.series['tracked_epochs_total{outcome="unreadable"}'] = burst(5000)
    expect(START + 10, "TrackBlind")


def test_every_alert_has_a_runbook_entry(rules):
    alerts = [rule["alert"] for rule in yaml.safe_load(rules.read_text())["groups"][0]["rules"]]
    assert re.findall(rf"^## ({PREFIX}\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE) == alerts


def test_the_laptops_prometheus_loads_the_rules_and_names_their_jobs(tmp_path):
    config = shutil.copy(ROOT / "docs/laptop/prometheus.yaml", tmp_path)
    rules = Path(shutil.copy(CHART / "monitoring/rules.yaml", tmp_path))
    subprocess.run([program("promtool", "install Debian's prometheus"), "check", "config", config], check=True)
    jobs = {job["job_name"] for job in yaml.safe_load(Path(config).read_text())["scrape_configs"]}
    assert set(re.findall(r'job="(.*?)"', rules.read_text())) == jobs
