"""`view --bootstrap` in a real browser, on real Kafka, with what `serve` and `watch` really publish."""

import pytest
from playwright.sync_api import expect

from broker.spectra.simulate import simulate
from broker.stream.watch import Watch
from tests.rig.alerts import group_alert, publish
from tests.rig.groups import changed, scaled_arm
from tests.rig.kafka import Cluster
from tests.rig.page import curves, drawn, expect_open, exported, tick
from tests.rig.service import drain, send
from tests.rig.viewer import view


def test_the_page_is_fed_from_the_topic_and_a_later_notice_reaches_the_shortlist(page, kafka):
    publish(kafka, faulty := drawn("faulty"))
    with view() as url:
        page.goto(url)
        expect_open(page, "faulty")
        page.keyboard.type("infrom the topic\n")
        publish(kafka, notice := group_alert("instrument", [faulty]))
        expect(page.locator(".row.interesting.blamed .name")).to_have_text(["faulty"])
        (row,) = exported(page, "Shortlist, as a target list")
        assert (row["note"], row["instrument_notice"]) == ("from the topic", notice.alert_id)


@pytest.mark.slow
def test_the_page_follows_the_topics_through_a_restart_of_kafka_and_a_notice(page, registry):
    def score(spectra):
        send(kafka, spectra)
        drain(kafka, registry)

    def novelty(seed):
        return changed(simulate(1, seed=seed, novelties=1, kinds=["second_redshift"]), exposure_id=None)[0]

    before, after, fault = novelty(31), novelty(32), scaled_arm(7000, 150)
    with Cluster() as cluster:
        kafka = cluster.fresh_topics()
        with view("--bootstrap", kafka.bootstrap, "--topic-prefix", kafka.topic_prefix) as url:
            page.goto(url)
            expect(page.locator("#nothing")).to_have_text("No alerts yet.")
            score([before])
            expect_open(page, before.spectrum_id)

            cluster.kill()
            expect(page.locator("#status")).to_contain_text("Kafka unreachable")
            page.keyboard.press("i")
            cluster.start(0)
            score([after])
            expect(page.locator("#count")).to_have_text("2 alerts")
            expect(page.locator("#status")).not_to_contain_text("unreachable")
            expect(page.locator(".row.interesting .name")).to_have_text([before.spectrum_id])

            score([fault(each, None) for each in simulate(200, seed=23)] + list(simulate(700, seed=24)))
            Watch(kafka, str(registry), exit_when_idle=0).run()
            tick(page, "Kind", "misfit")
            page.get_by_label("Name").fill("simulated-23-")
            page.locator(".row.blamed").first.click()
            page.get_by_role("link", name="an instrument notice").click()
            expect(page.locator("#title .badge")).to_have_text("instrument")
            assert curves(page, "#common-plot")["median"]

            page.goto(url + "?verdict=normal&name=simulated-24-")
            expect(page.locator("#absent")).to_contain_text("only alerts carry their spectrum")
