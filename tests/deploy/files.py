"""The deployment files, as the tests read them."""

import json
import re
import shlex
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
CHART = ROOT / "k8s"
ALERTS = CHART / "monitoring/alerts.yaml"
DASHBOARD = CHART / "monitoring/dashboard.json"
ADAPTER = CHART / "monitoring/adapter.yaml"
EVERYTHING = Path(__file__).with_name("everything.yaml")


def read_yaml(file):
    return yaml.safe_load(file.read_text())


def alert_rules(rule_file):
    return [rule for group in rule_file["groups"] for rule in group["rules"]]


def dashboard_targets():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target for panel in panels for target in panel["targets"]]


def adapter_query(matchers):
    """The query that prometheus-adapter sends for the pods that these matchers pick."""
    [rule] = read_yaml(ADAPTER)["rules"]["custom"]
    query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    return query.replace("<<.LabelMatchers>>", matchers)


def dockerfile(instruction):
    """The arguments of each such instruction, in order."""
    text = (ROOT / "Dockerfile").read_text().replace("\\\n", "")
    lines = re.findall(rf"^{instruction} (.*)", text, re.MULTILINE)
    return [json.loads(line) if line.startswith("[") else shlex.split(line) for line in lines]
