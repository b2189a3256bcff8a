"""The manifests, against their schemas, a real API server and each other."""

import gzip
import json
import re

import pytest
import yaml
from jsonschema import Draft7Validator

from dist_textgraph.cli.arguments import create_parser
from dist_textgraph.config.file import read_config
from dist_textgraph.pipeline.settings_resolution import resolve_settings
from tests.support.kubernetes import (
    MANIFEST_DIRECTORY,
    OVERLAY_NAMES,
    PROJECT_ROOT,
    Overlay,
    start_api_server,
)

SCHEMAS = PROJECT_ROOT.parent / "shared" / "schemas"
NAMESPACE = "dist-textgraph"

cluster = pytest.mark.cluster


@pytest.fixture(params=OVERLAY_NAMES)
def overlay(request):
    return Overlay(request.param)


@pytest.fixture(scope="module")
def rayjob_definition():
    """KubeRay's definition of a RayJob."""
    if not SCHEMAS.is_dir():
        pytest.skip("the schemas are in ../shared, which is absent")
    text = gzip.decompress((SCHEMAS / "ray.io_rayjobs.yaml.gz").read_bytes())
    return yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))


@pytest.fixture(scope="module")
def schemas(rayjob_definition):
    (version,) = (item for item in rayjob_definition["spec"]["versions"] if item["name"] == "v1")
    schemas_by_kind = {
        kind: json.loads((SCHEMAS / f"{kind.lower()}_v1.json").read_text())
        for kind in ("PodMonitor", "PrometheusRule")
    }
    schemas_by_kind["RayJob"] = version["schema"]["openAPIV3Schema"]
    return {
        kind: Draft7Validator(forbid_extra_fields(schema))
        for kind, schema in schemas_by_kind.items()
    }


def forbid_extra_fields(schema):
    """Return a copy of `schema` that rejects undeclared fields."""
    if "items" in schema:
        return schema | {"items": forbid_extra_fields(schema["items"])}
    if "properties" in schema:
        fields = {name: forbid_extra_fields(field) for name, field in schema["properties"].items()}
        return schema | {"properties": fields, "additionalProperties": False}
    return schema


def misspell_field(item, field):
    return json.loads(json.dumps(item).replace(f'"{field}":', f'"{field}x":'))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start_api_server(tmp_path_factory.mktemp("kubernetes")) as api_server:
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": NAMESPACE, "labels": labels}
        namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        assert api_server.create_object(namespace, dry_run=False)[0] == 201
        yield api_server


@pytest.fixture(scope="module")
def kuberay(rayjob_definition, server):
    status, response = server.create_object(rayjob_definition, dry_run=False)
    assert status == 201, response
    assert server.wait_for_path("/apis/ray.io/v1/rayjobs")
    return server


@cluster
@pytest.mark.parametrize(
    ("kind", "field"),
    [("RayJob", "sizeLimit"), ("PodMonitor", "interval"), ("PrometheusRule", "for")],
)
def test_custom_objects_fit_their_schemas(overlay, schemas, kind, field):
    (item,) = overlay.get_objects(kind)
    schemas[kind].validate(item)
    assert not schemas[kind].is_valid(misspell_field(item, field))


@cluster
def test_api_server_accepts_the_ray_job(overlay, kuberay):
    status, response = kuberay.create_object(overlay.job)
    assert status == 201, response
    status, response = kuberay.create_object(misspell_field(overlay.job, "authOptions"))
    assert status == 400
    assert "authOptionsx" in response


@cluster
def test_api_server_accepts_other_objects_and_restricted_pods(overlay, server):
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "spec": template["spec"]}
        | {"metadata": template["metadata"] | {"name": name, "namespace": NAMESPACE}}
        for name, template in overlay.templates.items()
    ]
    policies = overlay.get_objects("NetworkPolicy")
    for item in [*overlay.get_objects("ConfigMap"), *policies, *pods]:
        status, response = server.create_object(item)
        assert status == 201, response
    assert server.create_object(misspell_field(policies[0], "policyTypes"))[0] == 400
    del pods[0]["spec"]["securityContext"]
    assert server.create_object(pods[0])[0] == 403


@cluster
def test_pods_match_the_config(overlay, tmp_path):
    arguments = create_parser().parse_args(["train", *overlay.prepare_entrypoint(tmp_path)[3:]])
    settings = resolve_settings(read_config(arguments.config))
    trainer, refresh = overlay.groups["trainer"], overlay.groups["refresh"]
    assert trainer["replicas"] == settings.execution.workers
    assert refresh["replicas"] == (settings.refresh.actors or 0)
    assert trainer["template"] == refresh["template"]
    gpus = overlay.get_container("trainer")["resources"]["limits"].get("nvidia.com/gpu", 0)
    assert gpus == (settings.execution.device == "cuda")
    images = {overlay.get_container(pod)["image"] for pod in overlay.templates}
    assert [image.rpartition(":")[2] for image in images] == [settings.execution.device]
    assert overlay.cluster["headGroupSpec"]["rayStartParams"]["num-cpus"] == "0"
    for pod in ("head", *overlay.groups):
        assert overlay.get_volumes(pod)["/dev/shm"]["emptyDir"].keys() == {"medium", "sizeLimit"}
        assert "secretRef" in overlay.get_container(pod)["envFrom"][0]

    # A retry must find and resume the run of the previous attempt.
    assert overlay.job["spec"]["backoffLimit"] > 0
    assert re.fullmatch(r"s3://[\w/.-]+", arguments.out)
    assert not arguments.overwrite


@cluster
def test_ray_version_matches_the_image_and_requires_a_token(overlay):
    pinned = (PROJECT_ROOT / "constraints.txt").read_text().split()
    assert f"ray=={overlay.cluster['rayVersion']}" in pinned
    assert overlay.cluster["authOptions"] == {"mode": "token"}


def matches_selector(selector, labels):
    assert selector.keys() == {"matchLabels"}
    return selector["matchLabels"].items() <= labels.items()


def find_open_ports(policies, source, target):
    """Return the ports open from `source`, a (namespace, labels) pair, to the pod `target`."""
    namespace, labels = source
    local_namespace = {"matchLabels": {"kubernetes.io/metadata.name": NAMESPACE}}
    policy_specs = [
        item["spec"] for item in policies if matches_selector(item["spec"]["podSelector"], target)
    ]
    assert policy_specs
    return {
        port["port"]
        for policy_spec in policy_specs
        for rule in policy_spec["ingress"]
        for peer in rule["from"]
        if matches_selector(
            peer.get("namespaceSelector", local_namespace),
            {"kubernetes.io/metadata.name": namespace},
        )
        and matches_selector(peer["podSelector"], labels)
        for port in rule.get("ports", [{"port": "all"}])
    }


@cluster
def test_network_policy_opens_only_the_required_ports(overlay):
    pods = {name: template["metadata"]["labels"] for name, template in overlay.templates.items()}
    nodes = ("head", *overlay.groups)
    for name in nodes:  # as KubeRay labels them
        kind = "head" if name == "head" else "worker"
        pods[name] = pods[name] | {"ray.io/is-ray-node": "yes", "ray.io/node-type": kind}
    prometheus = {"app.kubernetes.io/name": "prometheus"}
    sources = {name: (NAMESPACE, labels) for name, labels in pods.items()} | {
        "operator": ("kuberay", {"app.kubernetes.io/component": "kuberay-operator"}),
        "prometheus": ("monitoring", prometheus),
        "another prometheus": ("default", prometheus),
        "another Ray": (NAMESPACE, {"ray.io/is-ray-node": "yes"}),
        "another copy": ("default", pods["trainer"]),
    }
    policies = overlay.get_objects("NetworkPolicy")
    open_ports = {
        (source, target): ports
        for source in sources
        for target in nodes
        if (ports := find_open_ports(policies, sources[source], pods[target]))
    }
    assert open_ports == {(source, target): {"all"} for source in nodes for target in nodes} | {
        ("submitter", "head"): {8265},
        ("operator", "head"): {8265},
        ("prometheus", "head"): {overlay.get_scraped_port()},
    }
    (monitor,) = overlay.get_objects("PodMonitor")
    assert [name for name in pods if matches_selector(monitor["spec"]["selector"], pods[name])] == [
        "head"
    ]


def test_prometheus_rule_equals_the_alert_file():
    rules = yaml.safe_load((MANIFEST_DIRECTORY / "base" / "rules.yaml").read_text())
    alerts = yaml.safe_load((PROJECT_ROOT / "deploy" / "prometheus" / "alerts.yaml").read_text())
    assert rules["spec"] == alerts
