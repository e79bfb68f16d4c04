"""The chart against a real API server. No controller or kubelet runs, so no pod starts."""

import json
import secrets
import ssl
from functools import partial

import httpx
import pytest
import yaml

from deploy.files import CHART, EVERYTHING, read_yaml
from deploy.processes import free_ports, run, running, wait_until

VALUES = {"defaults": {}, "gpu": {"gpu": {"enabled": True}}, "everything": read_yaml(EVERYTHING)}
COLLECTIONS = {
    "Service": "/api/v1/namespaces/{}/services",
    "ConfigMap": "/api/v1/namespaces/{}/configmaps",
    "Deployment": "/apis/apps/v1/namespaces/{}/deployments",
    "HorizontalPodAutoscaler": "/apis/autoscaling/v2/namespaces/{}/horizontalpodautoscalers",
    "Ingress": "/apis/networking.k8s.io/v1/namespaces/{}/ingresses",
    "NetworkPolicy": "/apis/networking.k8s.io/v1/namespaces/{}/networkpolicies",
    "PodDisruptionBudget": "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
    "PrometheusRule": "/apis/monitoring.coreos.com/v1/namespaces/{}/prometheusrules",
    "ServiceMonitor": "/apis/monitoring.coreos.com/v1/namespaces/{}/servicemonitors",
}


class Cluster(httpx.Client):
    helm_flags: list[str]

    def create(self, collection, name, labels=None, **fields):
        body = {"metadata": {"name": name, "labels": labels}, **fields}
        response = self.post(collection, json=body, params={"fieldValidation": "Strict"})
        assert response.status_code == 201, response.text

    def objects(self, namespace):
        return {
            kind: item
            for kind, collection in COLLECTIONS.items()
            for item in self.get(collection.format(namespace)).json()["items"]
        }


@pytest.fixture(scope="module")
def cluster(program, tmp_path_factory):
    etcd, api_server, openssl = map(program, ("etcd", "kube-apiserver", "openssl"))
    folder, token = tmp_path_factory.mktemp("cluster"), secrets.token_hex()
    port, *etcd_ports = free_ports(3)
    url = f"https://127.0.0.1:{port}"
    store, peers = (f"http://127.0.0.1:{number}" for number in etcd_ports)
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    commands = {
        "certificate": """req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem
            -subj /CN=cluster -addext subjectAltName=IP:127.0.0.1""",
        "etcd": f"""--data-dir etcd --listen-client-urls {store} --advertise-client-urls {store}
            --listen-peer-urls {peers} --initial-advertise-peer-urls {peers}
            --initial-cluster default={peers}""",
        "api": f"""--etcd-servers {store} --bind-address 127.0.0.1 --secure-port {port}
            --advertise-address 127.0.0.1 --endpoint-reconciler-type none
            --tls-cert-file cert.pem --tls-private-key-file key.pem
            --token-auth-file tokens.csv --authorization-mode RBAC
            --service-account-issuer {url} --service-account-key-file key.pem
            --service-account-signing-key-file key.pem --service-cluster-ip-range 10.0.0.0/24""",
    }
    run(openssl, *commands["certificate"].split(), cwd=folder)
    with (
        running(etcd, *commands["etcd"].split(), cwd=folder, env={}),
        running(api_server, *commands["api"].split(), cwd=folder, env={}) as process,
        Cluster(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=folder / "cert.pem"),
            timeout=60,
            trust_env=False,
        ) as client,
    ):
        client.helm_flags = [
            f"--kube-apiserver={url}",
            f"--kube-token={token}",
            f"--kube-ca-file={folder / 'cert.pem'}",
        ]
        wait_until(lambda: client.get("/readyz").is_success, process)
        client.create("/apis/node.k8s.io/v1/runtimeclasses", "nvidia", handler="nvidia")
        client.create("/apis/scheduling.k8s.io/v1/priorityclasses", "captions", value=1)
        for kind in ("ServiceMonitor", "PrometheusRule"):
            define_operator_kind(client, kind)
        wait_until(lambda: serves_every_kind(client), process)
        yield client


def define_operator_kind(cluster, kind):
    """Stands in for the Prometheus Operator's definition, and accepts any fields."""
    plural, group = f"{kind.lower()}s", "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    cluster.create(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        f"{plural}.{group}",
        spec={
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    )


def serves_every_kind(cluster):
    return all(cluster.get(path.format("default")).is_success for path in COLLECTIONS.values())


def restricted_namespace(cluster, name):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    cluster.create("/api/v1/namespaces", name, labels)
    cluster.create(f"/api/v1/namespaces/{name}/serviceaccounts", "default")
    return f"/api/v1/namespaces/{name}/pods"


@pytest.mark.parametrize("name", VALUES)
def test_a_release_installs_upgrades_and_uninstalls_under_the_restricted_profile(
    cluster, helm, name
):
    pods = restricted_namespace(cluster, name)
    release = partial(helm, *cluster.helm_flags, "--namespace", name)

    release("install", "manycap", CHART, "-f", "-", input=json.dumps(VALUES[name]))
    objects = cluster.objects(name)
    assert set(objects) == (set(COLLECTIONS) if name == "everything" else {"Deployment", "Service"})

    # The profile is enforced on Pods alone, so do what the controller and `helm test` would.
    cluster.create(pods, "server", spec=objects["Deployment"]["spec"]["template"]["spec"])
    cluster.create(pods, "test", spec=yaml.safe_load(release("get", "hooks", "manycap"))["spec"])

    release("upgrade", "manycap", CHART, "--reuse-values", "--set", "image.tag=next")
    [container] = cluster.objects(name)["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["image"].endswith(":next")

    release("uninstall", "manycap")
    assert not cluster.objects(name)


def test_the_same_pod_is_refused_without_its_security_context(cluster, render):
    pod = render()["Deployment"]["spec"]["template"]["spec"]
    del pod["containers"][0]["securityContext"]
    pods = restricted_namespace(cluster, "lax")
    response = cluster.post(pods, json={"metadata": {"name": "lax"}, "spec": pod})
    assert response.status_code == 403
    assert 'violates PodSecurity "restricted:latest"' in response.json()["message"]
