"""Stands in for AWS: moto on loopback for its services, and a bare Debian root for a machine."""

from __future__ import annotations

import base64
import json
import os
import shlex
import shutil
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator

import boto3
from measuring import ROOT, Finished, measure, require, succeeded

PROGRAMS = ROOT / "build/cloud/programs"
IMAGES = [
    {"ami_id": f"ami-{number:017}", "name": f"Deep Learning {name} GPU AMI (Ubuntu 24.04) {day}"}
    | {"creation_date": f"{day[:4]}-01-01T00:00:00.000Z", "owner_id": "137112412989", "owner_alias": "amazon"}
    | {"state": "available", "public": True, "root_device_name": "/dev/sda1", "root_device_type": "ebs"}
    for number, (name, day) in enumerate(
        [
            ("Base OSS Nvidia Driver", "20250101"),
            ("Base OSS Nvidia Driver", "20260101"),
            ("ARM64 Base OSS Nvidia Driver", "20270101"),
        ]
    )
]


def wait_until(condition: Callable[[], object], seconds: float) -> None:
    end = time.monotonic() + seconds
    while not condition():
        require(time.monotonic() < end, f"waited {seconds} s in vain")
        time.sleep(0.5)


def client(service: str) -> Any:
    return boto3.Session().client(service)


@contextmanager
def aws() -> Iterator[None]:
    """From here on, every tool of AWS finds the mock, and no real account, settings or metadata service."""
    Path("images.json").write_text(json.dumps(IMAGES))
    with open("moto.log", "w") as log:
        server = subprocess.Popen(
            ["python3", ROOT / "ci/mock_aws_server.py"],
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"MOTO_AMIS_PATH": "images.json"},
        )
    try:
        assert server.stdout
        port = int(server.stdout.readline())
        for name in [name for name in os.environ if name.startswith(("AWS_", "TF_"))]:
            del os.environ[name]
        [provider] = PROGRAMS.glob("plugins/**/terraform-provider-aws*")
        Path("tofurc").write_text(
            f'provider_installation {{\n dev_overrides {{\n "hashicorp/aws" = "{provider.parent}"\n }}\n}}\n'
        )
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{port}",
            AWS_ACCESS_KEY_ID="made-up",
            AWS_SECRET_ACCESS_KEY="made-up-secret",
            AWS_REGION="us-east-1",
            AWS_DEFAULT_REGION="us-east-1",
            AWS_EC2_METADATA_DISABLED="true",
            AWS_CONFIG_FILE=os.devnull,
            AWS_SHARED_CREDENTIALS_FILE=os.devnull,
            TF_CLI_CONFIG_FILE=os.path.abspath("tofurc"),
        )
        shutil.copytree(ROOT / "ci/cloud", "ci/cloud", ignore=shutil.ignore_patterns(".*", "*.tfstate*"))
        Path("build").symlink_to(ROOT / "build")
        yield
    finally:
        server.kill()
        server.wait()


def tofu(command: str, *options: str, **variables: object) -> Finished:
    if variables:
        Path("ci/cloud/terraform.tfvars.json").write_text(json.dumps(variables))
    # The provider puts the account's number before one service's address. This sends that to the mock too.
    proxies = [f"{scheme}_PROXY={os.environ['AWS_ENDPOINT_URL']}" for scheme in ("HTTP", "HTTPS")]
    return measure("env", *proxies, "tofu", "-chdir=ci/cloud", command, "-no-color", *options)


def apply(*options: str, **variables: object) -> dict[str, str]:
    """Returns the module's outputs."""
    succeeded(tofu("apply", "-auto-approve", *options, **variables))
    return {name: one["value"] for name, one in tofu("output", "-json").json().items()}


def describe(instance: str) -> Any:
    return client("ec2").describe_instances(InstanceIds=[instance])["Reservations"][0]["Instances"][0]


def attribute(instance: str, name: str) -> Any:
    answer = client("ec2").describe_instance_attribute(InstanceId=instance, Attribute=name)
    return answer[name[0].upper() + name[1:]]["Value"]


@contextmanager
def rights_of(instance: str) -> Iterator[dict[str, str]]:
    """The variables that give the instance's role. Meanwhile the mock checks each call against its policy."""
    name = describe(instance)["IamInstanceProfile"]["Arn"].split("/")[-1]
    [role] = client("iam").get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]
    keys = client("sts").assume_role(RoleArn=role["Arn"], RoleSessionName="job")["Credentials"]

    def check_after(calls: bytes) -> None:
        address = f"{os.environ['AWS_ENDPOINT_URL']}/moto-api/reset-auth"
        urllib.request.urlopen(urllib.request.Request(address, calls, {"Content-Type": "text/plain"}))

    check_after(b"0")
    yield {
        "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
        "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
        "AWS_SESSION_TOKEN": keys["SessionToken"],
    }
    check_after(b"inf")


def boot(instance: str, is_taken_back: Callable[[], object] = lambda: False) -> list[str]:
    """Runs the instance's boot data as cloud-init would, until that turns the machine off or it is taken
    back. Returns what `shutdown` was told."""
    root = Path("machine")
    root.mkdir()
    subprocess.run(
        ["tar", "-xf", ROOT / "build/cloud/debian.tar", "-C", root, "--exclude=./dev/*"], check=True
    )
    for name, text in {
        "user-data": base64.b64decode(attribute(instance, "userData")).decode(),
        "usr/sbin/shutdown": '#!/bin/sh\necho "$*" >>/shutdowns\n',
        "usr/bin/aws": f'#!/bin/sh\nexec {shlex.quote(str(PROGRAMS))}/bin/aws "$@"\n',
    }.items():
        (root / name).write_text(text)
        (root / name).chmod(0o755)
    shutdowns = root / "shutdowns"
    shutdowns.touch()
    # It reaches packages as this machine does.
    shared = [str(PROGRAMS), "/etc/resolv.conf", "/usr/local/share/ca-certificates", "/etc/pip.conf"]
    passed = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "PIP_", "SSL_"))}
    with rights_of(instance) as keys, open("console", "w") as console:
        command = f"bwrap --bind {root} / --dev /dev --proc /proc --ro-bind /sys /sys --cap-add ALL".split()
        command += [word for path in shared for word in ("--ro-bind-try", path, path)]
        command += ["--unshare-pid", "--die-with-parent", "sh", "-c", "/user-data; sleep inf"]
        variables = passed | keys | {"PATH": "/usr/sbin:/usr/bin"}
        machine = subprocess.Popen(command, env=variables, stdout=console, stderr=console)
        try:
            wait_until(lambda: "-h now" in shutdowns.read_text() or is_taken_back(), 3600)
        finally:
            machine.kill()
            machine.wait()
    return shutdowns.read_text().splitlines()
