"""No container runs here. These tests hold the files to their schemas, our CLI and each other."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from unittest import mock
from urllib.parse import urlsplit

import kubernetes_validate
import pytest

from stream_logit.cli.main import commands
from tests.deploy.files import DEPLOY, compose_services, kubernetes_objects, read_yaml

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_VARIABLES = dict(re.findall(r"\b((?:STREAM_LOGIT|XDG)_\w+)=(\S+)", DOCKERFILE))
COMPOSE_FILES = {"single": ["compose.yaml"], "group": ["compose.yaml", "compose.group.yaml"]}


class Cluster(NamedTuple):
    objects: list[dict]
    deployment: dict
    pod: dict
    container: dict
    options: dict


@pytest.fixture(scope="module", params=["single", "group"])
def shape(request):
    return request.param


@pytest.fixture(scope="module")
def services(shape):
    return compose_services(*COMPOSE_FILES[shape])


@pytest.fixture(scope="module")
def cluster(shape):
    objects = kubernetes_objects(shape)
    specs = {item["kind"]: item.get("spec") or item["data"] for item in objects}
    pod = specs["Deployment"]["template"]["spec"]
    (container,) = pod["containers"]
    options = parse(container["args"], specs["ConfigMap"])
    return Cluster(objects, specs["Deployment"], pod, container, options)


def parse(arguments, variables):
    """The options that the image's entry point would see. A stray variable fails."""
    name, *rest = arguments
    command = commands.commands[name]
    assert set(variables) <= {param.envvar for param in command.params}
    with mock.patch.dict(os.environ, IMAGE_VARIABLES | variables, clear=True):
        return command.make_context(name, rest).params


def parse_service(service):
    return parse(service["command"], service.get("environment", {}))


def test_compose_publishes_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}


def test_compose_creates_the_topic_before_the_learner_reads_it(services):
    source = parse_service(services["learner"])["source"]
    assert parse_service(services["producer"])["send"] == source
    assert f"--topic={urlsplit(source).path[1:]}" in services["topic"]["command"]
    waits_for = services["learner"]["depends_on"]
    assert waits_for["topic"]["condition"] == "service_completed_successfully"


def test_compose_waits_only_on_health_that_is_checked(services):
    awaited = {
        name
        for service in services.values()
        for name, wait in service.get("depends_on", {}).items()
        if wait["condition"] == "service_healthy"
    }
    assert {"kafka", "learner"} <= awaited
    assert all("healthcheck" in services[name] for name in awaited)


def test_compose_mounts_files_that_exist(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    files = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    assert files
    assert [file for file in files if not file.exists()] == []


def test_prometheus_finds_the_learner(services):
    (job,) = read_yaml(DEPLOY / "prometheus/prometheus.yml")["scrape_configs"]
    (discovery,) = job["dns_sd_configs"]
    (name,) = discovery["names"]
    assert [port["target"] for port in services[name]["ports"]] == [discovery["port"]]
    assert parse_service(services[name])["host"] == "0.0.0.0"


def test_compose_gives_each_process_its_own_state(shape, services):
    learner = services["learner"]
    options = parse_service(learner)
    volumes = [mount["target"] for mount in learner.get("volumes", [])]
    if shape == "single":
        assert volumes == [str(options["state"].parent)]
    else:
        assert options["group"]
        assert learner["scale"] > 1
        assert not volumes
        assert str(options["state"].parent) in learner["tmpfs"]
        assert "published" not in learner["ports"][0]


@pytest.mark.parametrize("version", ["1.30", "1.37"])
def test_kubernetes_objects_match_their_schemas(cluster, version):
    matched = {kubernetes_validate.validate(item, version, strict=True) for item in cluster.objects}
    assert matched == {version}


def test_the_pod_is_confined_as_the_image_s_user(cluster):
    pod, context = cluster.pod, cluster.container["securityContext"]
    assert "\nUSER {runAsUser}:{runAsGroup}\n".format(**pod["securityContext"]) in DOCKERFILE
    assert pod["securityContext"]["runAsNonRoot"]
    assert context["readOnlyRootFilesystem"]
    assert not context["allowPrivilegeEscalation"]


def test_services_inject_no_variables_that_would_pass_for_options(cluster):
    assert cluster.pod["enableServiceLinks"] is False


def test_state_and_kernels_have_somewhere_to_be_written(cluster):
    mounts = {mount["mountPath"] for mount in cluster.container["volumeMounts"]}
    kernels = f"{IMAGE_VARIABLES['XDG_CACHE_HOME']}/stream-logit"
    assert {str(cluster.options["state"].parent), kernels} <= mounts


def test_a_broker_outage_fails_only_the_readiness_probe(cluster):
    (port,) = cluster.container["ports"]
    assert port["containerPort"] == cluster.options["port"]
    paths = {"startup": "/healthz", "liveness": "/healthz", "readiness": "/readyz"}
    for probe, path in paths.items():
        assert cluster.container[f"{probe}Probe"]["httpGet"] == {"path": path, "port": port["name"]}


def test_kubernetes_gives_each_process_its_own_state(shape, cluster):
    (state,) = [volume for volume in cluster.pod["volumes"] if volume["name"] == "state"]
    deployment = cluster.deployment
    if shape == "single":
        assert state.keys() == {"name", "persistentVolumeClaim"}
        assert (deployment["replicas"], deployment["strategy"]["type"]) == (1, "Recreate")
    else:
        assert state.keys() == {"name", "emptyDir"}
        assert cluster.options["group"]
        assert deployment["replicas"] > 1
