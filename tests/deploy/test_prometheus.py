"""The alerts, the dashboard and the autoscaler's query, against a real Prometheus and server."""

import json
import math
import re
import shutil
from pathlib import Path

import httpx
import pytest
import yaml

from deploy.files import (
    ADAPTER,
    ALERTS,
    DASHBOARD,
    ROOT,
    adapter_query,
    alert_rules,
    dashboard_targets,
    read_yaml,
)
from deploy.processes import free_ports, run, running, wait_until

CONFIG = ROOT / "compose/prometheus.yaml"
ALERT_TESTS = Path(__file__).with_name("alert_tests.yaml")
POD = {"namespace": "photos", "pod": "manycap-0"}  # labels that a ServiceMonitor adds


class Prometheus(httpx.Client):
    def data(self, endpoint, **params):
        reply = self.get(f"/api/v1/{endpoint}", params=params).json()
        assert reply["status"] == "success", reply
        return reply["data"]

    def query(self, expression):
        return self.data("query", query=expression)["result"]

    def missing(self, expression):
        """The selectors that match no series, and the grouping labels that no series has."""
        selectors = re.findall(r"\b(?:manycap_\w+|up)\b(?:\{[^}]*\})?", expression)
        assert selectors, expression
        series = {selector: self.query(selector) for selector in selectors}
        labels = {name for found in series.values() for one in found for name in one["metric"]}
        grouped = re.findall(r"\w+", " ".join(re.findall(r"\bby \(([^)]*)\)", expression)))
        return {selector for selector in series if not series[selector]} | (set(grouped) - labels)


@pytest.fixture(scope="module")
def prometheus(program, server, cat, tmp_path_factory):
    """Runs with Compose's configuration, but scrapes the tests' server, and more often."""
    folder, [port] = tmp_path_factory.mktemp("prometheus"), free_ports(1)
    config = read_yaml(CONFIG)
    config["global"]["scrape_interval"] = "250ms"
    [job] = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [server.base_url.netloc.decode()], "labels": POD}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    shutil.copy(ALERTS, folder)
    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
    address = f"127.0.0.1:{port}"
    with (
        running(
            program("prometheus"), *flags, f"--web.listen-address={address}", cwd=folder
        ) as process,
        Prometheus(base_url=f"http://{address}", timeout=60, trust_env=False) as client,
    ):
        wait_until(lambda: client.get("/-/ready").is_success, process)
        wait_until(lambda: client.query("up == 1"), process)
        server.reply(cat)
        server.reply(cat, n=5)
        wait_until(
            lambda: client.query('rate(manycap_captions_total{head="hcva"}[1m]) > 0'), process
        )
        yield client


def numbers(result):
    return [value for series in result if math.isfinite(value := float(series["value"][1]))]


def test_promtool_finds_no_fault_in_the_metrics_or_the_configuration(program, server, tmp_path):
    promtool, metrics = program("promtool"), server.get("/metrics").text
    assert "manycap_requests_total" in metrics
    run(promtool, "check", "metrics", input=metrics)
    shutil.copy(ALERTS, tmp_path)
    run(promtool, "check", "config", shutil.copy(CONFIG, tmp_path))


def test_each_alert_fires_when_it_should_and_not_before(program):
    run(program("promtool"), "test", "rules", ALERT_TESTS)
    cases = [case for test in read_yaml(ALERT_TESTS)["tests"] for case in test["alert_rule_test"]]
    assert {(case["alertname"], "exp_alerts" in case) for case in cases} == {
        (rule["alert"], fires) for rule in alert_rules(read_yaml(ALERTS)) for fires in (True, False)
    }


def test_the_autoscaler_reads_a_busy_pods_mean_wait_and_zero_for_an_idle_one(program, tmp_path):
    def series(part, pod, values):
        name = f'manycap_stage_duration_seconds_{part}{{stage="queue",pod="{pod}"}}'
        return {"series": name, "values": values}

    expected = [{"labels": '{pod="busy"}', "value": 0.25}, {"labels": '{pod="idle"}', "value": 0}]
    test = {
        "interval": "15s",
        "input_series": [
            series("sum", "busy", "0+30x20"),
            series("count", "busy", "0+120x20"),
            series("sum", "idle", "7+0x20"),
            series("count", "idle", "9+0x20"),
        ],
        "promql_expr_test": [
            {"expr": adapter_query('pod=~"busy|idle"'), "eval_time": "5m", "exp_samples": expected}
        ],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test]}))
    assert "SUCCESS" in run(program("promtool"), "test", "rules", tmp_path / "test.yaml")


def test_a_wrong_metric_label_or_label_value_would_be_noticed(prometheus):
    wrong = {"manycap_photos_total", 'manycap_requests_total{code="200"}', 'up{job="other"}'}
    expression = f"sum by (job, colour) ({' + '.join(wrong)} + manycap_queue_depth)"
    assert prometheus.missing(expression) == wrong | {"colour"}


def test_the_alerts_load_and_use_only_series_that_exist(prometheus):
    rules = alert_rules(read_yaml(ALERTS))
    loaded = alert_rules(prometheus.data("rules"))
    assert [rule["name"] for rule in loaded] == [rule["alert"] for rule in rules]
    for rule in rules:
        assert not prometheus.missing(rule["expr"])


def test_every_panel_of_the_dashboard_has_data_and_a_legend(prometheus):
    for target in dashboard_targets():
        expression = target["expr"].replace("$__rate_interval", "1m")
        expression = expression.replace("$namespace", POD["namespace"]).replace("$job", "manycap")
        assert not prometheus.missing(expression)
        result = prometheus.query(expression)
        assert numbers(result), expression
        legend = set(re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")))
        assert all(legend <= series["metric"].keys() for series in result), expression
    for variable in json.loads(DASHBOARD.read_text())["templating"]["list"]:
        if variable["type"] == "query":
            metric, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            assert prometheus.query(f'{metric}{{{label}!=""}}')


def test_the_adapter_discovers_the_pod_and_reads_its_wait(prometheus):
    [rule] = read_yaml(ADAPTER)["rules"]["custom"]
    [series] = prometheus.query(rule["seriesQuery"])
    assert re.search(rule["name"]["matches"], series["metric"]["__name__"])
    assert rule["resources"]["overrides"].keys() <= series["metric"].keys()
    query = adapter_query('namespace="{namespace}",pod=~"{pod}"'.format(**POD))
    assert not prometheus.missing(query)
    [seconds] = numbers(prometheus.query(query))
    assert seconds > 0
