"""The parts of ci/try-cloud. Each takes the steps of docs/cloud.md. `founding` runs only when it is named."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

from measuring import PROGRAM, ROOT, crashrate, measure, require, run_parts, succeeded
from mock_cloud import apply, attribute, aws, boot, client, describe, rights_of, tofu

# A model: three trials crash and leave a file, and the fourth never ends.
HANGING_CASE = """command = ["./it's a job.sh"]\ncollect = ["{tmp}/note"]\ntimeout = "24h"\n"""
HANGING_SCRIPT = """#!/bin/sh
[ "$CRASHRATE_TRIAL" -le 3 ] || sleep inf
echo kept >"$CRASHRATE_TMP/note"
kill -SEGV $$
"""


def run_to_its_end(job: dict[str, str], minutes: int) -> None:
    require(
        attribute(job["instance"], "instanceInitiatedShutdownBehavior") == "terminate", "it would only stop"
    )
    require(boot(job["instance"]) == [f"-h +{minutes + 10}", "-h now"], Path("console").read_text())
    client("ec2").terminate_instances(InstanceIds=[job["instance"]])


def bring_home(job: dict[str, str], *options: str) -> Path:
    succeeded(measure("aws", "s3", "mv", "--recursive", job["results"], "results"))
    succeeded(tofu("destroy", "-auto-approve", *options))
    require(describe(job["instance"])["State"]["Name"] == "terminated", "the machine is left")
    require(
        not client("s3").list_buckets()["Buckets"] and not client("iam").list_roles()["Roles"], "more is left"
    )
    require(Path("results").is_dir(), Path("console").read_text())
    [results] = Path("results").iterdir()
    return results


def merged(results: Path, *options: object) -> Any:
    require((results / "store").is_dir(), (results / "log").read_text())
    succeeded(measure(PROGRAM, "merge", results / "store", "--store", "home"))
    return crashrate("show", "--store", "home", *options).json()


def require_ending(results: Path, ending: str, in_log: str) -> None:
    log = (results / "log").read_text()
    require((results / "ended").read_text().startswith(ending) and in_log in log, log)


def bundle() -> None:
    """A real crash, in multidict."""
    for file in (ROOT / "ci/real/blame").glob("multidict_merge.*"):
        shutil.copy(file, ".")
    here = crashrate(
        "run", "-y", "-n", 3, "--environment", "multidict_merge.txt", "multidict_merge.py"
    ).result()
    succeeded(measure(PROGRAM, "report", "--format", "bundle", "-o", "my bundle.zip", "--yes"))
    with aws():
        job = apply(bundle="my bundle.zip")
        run_to_its_end(job, 120)
        refused = tofu("destroy", "-auto-approve")
        require(refused.code != 0 and job["results"].split("/")[2] in refused.err, refused.err)
        results = bring_home(job)
    require_ending(results, "crashrate exited with 0", "same")
    [crash] = merged(results)["results"][0]["signatures"]
    require(crash["bug"] == here["signatures"][0]["bug"] and crash["package"]["name"] == "multidict", crash)
    require("multidict" in (results / "reports/issue.md").read_text(), "no report")
    succeeded(
        measure(
            PROGRAM, "report", "--store", "home", "--format", "bundle", "-o", "again.zip", "--yes", "--verify"
        )
    )
    print(f"bundle: the merged store has the same bug, {crash['signal']} in {crash['package']['name']}")


def start_hanging_job(**variables: object) -> dict[str, str]:
    Path("my cases").mkdir()
    Path("my cases/it's $(hung).toml").write_text(HANGING_CASE)
    Path("my cases/it's a job.sh").write_text(HANGING_SCRIPT)
    return apply(files=["my cases"], arguments=["my cases/it's $(hung).toml"], **variables)


def require_three_crashes(results: Path) -> None:
    run = merged(results, "--trial", 3)
    shutil.rmtree("machine")
    shutil.rmtree(results)
    require(run["results"][0]["exit_139"]["count"] == 3 and not run["complete"], run)
    require(Path(run["trial"]["files"][0]).read_text() == "kept\n", run["trial"])


def hang() -> None:
    with aws():
        job = start_hanging_job(minutes=4)
        run_to_its_end(job, 4)
        results = bring_home(job)
    require_ending(results, "Its time ran out. It stopped at: Running", "240 seconds are over")
    require((results / "reports/junit.xml").is_file(), "no report")
    require_three_crashes(results)
    print("hang: the machine ended, and left its log and the three trials before the hang")


def failed_install() -> None:
    wheel = Path("crashrate-0.1-py3-none-linux_x86_64.whl")
    wheel.write_text("cut short")
    with aws():
        job = apply(wheel=str(wheel), arguments=["gloo-at-exit"])
        run_to_its_end(job, 120)
        results = bring_home(job)
    require_ending(results, "It stopped at: Installing", "is invalid")
    print("failed_install: the machine ended, and left a log with the cause")


def taken_back() -> None:
    def has_sent_files() -> bool:
        return bool(
            re.search(r'PUT /\S*/store/files/\S*3\S*/note \S*" 200(.|\n)*/log ', Path("moto.log").read_text())
        )

    with aws():
        job = start_hanging_job(spot=True)
        require(describe(job["instance"])["InstanceLifecycle"] == "spot", "it is not a spot instance")
        require(boot(job["instance"], has_sent_files) == ["-h +130"], Path("console").read_text())
        results = bring_home(job)
    require(not (results / "ended").exists(), "it had ended")
    require_three_crashes(results)
    print("taken_back: a machine that was killed in mid-job had saved its three trials")


def require_deadline(job: dict[str, str], minutes: int) -> None:
    """The mock fires no schedule, so this follows each link from the schedule to the machine."""
    group = client("scheduler").get_schedule_group(Name=job["results"].split("/")[2])
    schedule = client("scheduler").get_schedule(Name="deadline", GroupName=group["Name"])
    require(
        schedule["State"] == "ENABLED" and schedule["ScheduleExpression"] == f"at({job['deadline']})",
        schedule,
    )
    left = datetime.fromisoformat(job["deadline"] + "+00:00") - datetime.now(timezone.utc)
    require(timedelta(minutes=minutes + 10) < left <= timedelta(minutes=minutes + 15), left)
    target = schedule["Target"]
    require(target["Arn"].endswith(":aws-sdk:ec2:terminateInstances"), target)
    require(json.loads(target["Input"]) == {"InstanceIds": [job["instance"]]}, target)
    iam, role = client("iam"), {"RoleName": target["RoleArn"].split("/")[-1]}
    [trust] = iam.get_role(**role)["Role"]["AssumeRolePolicyDocument"]["Statement"]
    require(trust["Principal"] == {"Service": "scheduler.amazonaws.com"}, trust)
    require(trust["Condition"] == {"StringEquals": {"aws:SourceArn": group["Arn"]}}, trust)
    [policy] = iam.list_role_policies(**role)["PolicyNames"]
    [right] = iam.get_role_policy(**role, PolicyName=policy)["PolicyDocument"]["Statement"]
    tags = {f"aws:ResourceTag/{tag['Key']}": tag["Value"] for tag in describe(job["instance"])["Tags"]}
    require(
        right["Action"] == "ec2:TerminateInstances" and right["Condition"] == {"StringEquals": tags}, right
    )


def settings() -> None:
    """What AWS is told, apart from the job."""
    Path("case.toml").write_text('command = ["true"]\nenv.HF_TOKEN = "a-made-up-token"\n')
    with aws():
        job = apply(files=["./*.toml"], arguments=["case.toml"], minutes=45)
        ec2, machine, bucket = client("ec2"), describe(job["instance"]), job["results"].split("/")[2]
        require(machine["ImageId"] == "ami-00000000000000001", "not the newest image for its processor")
        require(
            machine["MetadataOptions"]["HttpTokens"] == "required" and not machine.get("KeyName"), machine
        )
        groups = [one["GroupId"] for one in machine["NetworkInterfaces"][0]["Groups"]]
        [group] = ec2.describe_security_groups(GroupIds=groups)["SecurityGroups"]
        require(group["IpPermissions"] == [], group)
        [disk] = ec2.describe_volumes(VolumeIds=[machine["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]])[
            "Volumes"
        ]
        require(disk["Encrypted"] and machine["BlockDeviceMappings"][0]["Ebs"]["DeleteOnTermination"], disk)
        blocks = client("s3").get_public_access_block(Bucket=bucket)["PublicAccessBlockConfiguration"]
        require(all(blocks.values()), blocks)
        require("made-up" not in Path("ci/cloud/terraform.tfstate").read_text(), "a secret is in the state")

        client("s3").create_bucket(Bucket="other")
        calls = {f"case.toml {job['results']}/a": True, f"s3://{bucket}/input/case.toml a": True}
        calls |= {f"case.toml s3://{bucket}/input/b": False, f"{job['results']}/a b": False}
        calls |= {"case.toml s3://other/results/a": False}
        with rights_of(job["instance"]) as keys:
            for call, is_allowed in calls.items():
                copy = subprocess.run(
                    ["aws", "s3", "cp", *call.split()], env=os.environ | keys, capture_output=True
                )
                require((copy.returncode == 0) == is_allowed, copy)

        require_deadline(job, 45)
        require(apply() == job, "applying again disturbed the job")
        other = apply(files=["case.toml"], arguments=["case.toml"], minutes=300)
        require(describe(job["instance"])["State"]["Name"] == "terminated", "the first machine is left")
        require_deadline(other, 300)
    print("settings: no open port, an encrypted disk, a role for its own folders, and a deadline at AWS")


def bad_input() -> None:
    mistakes: dict[str, dict[str, object]] = {
        "Give a `bundle`": {"minutes": 5},
        "no file at `bundle`": {"bundle": "absent.zip"},
        "No file is at absent": {"arguments": ["a"], "files": ["absent"]},
        "relative path below": {"arguments": ["a"], "files": ["../a"]},
        "seems to hold": {"arguments": ["a.py", "--", "--token", "a"]},
        "gives --store": {"arguments": ["a", "--store=b"]},
        "hold a secret": {"arguments": ["a", "--env", "HF_TOKEN=a"]},
        "wheel for aarch64": {
            "arguments": ["a"],
            "instance_type": "g5g.xlarge",
            "wheel": str(next((ROOT / "build/packages").glob("*.whl"))),
        },
    }
    with aws():
        for message, variables in mistakes.items():
            refused = tofu("apply", "-auto-approve", **variables)
            require(refused.code != 0 and message in " ".join(refused.err.split()), refused.err)
        require(not client("s3").list_buckets()["Buckets"], "something was made")
    print(f"bad_input: {len(mistakes)} mistakes were named, and nothing was made")


def cdk() -> None:
    """Synthesises the guide's own lines."""
    [lines] = re.findall("```python\n(.*?)```", (ROOT / "docs/cloud.md").read_text(), re.DOTALL)
    Path("input").mkdir()
    with aws():
        succeeded(measure("env", "CDK_OUTDIR=out", "python3", "-c", lines))
    [template] = Path("out").glob("*.template.json")
    made = {
        one["Type"]: one["Properties"]
        for one in json.loads(template.read_text())["Resources"].values()
        if "Properties" in one
    }
    machine = made["AWS::EC2::Instance"]
    require(
        machine["UserData"]["Fn::Base64"]["Fn::Join"][1][-1].endswith((ROOT / "ci/cloud/boot").read_text()),
        machine,
    )
    require(machine["InstanceInitiatedShutdownBehavior"] == "terminate", machine)
    require("terminateInstances" in json.dumps(made["AWS::Scheduler::Schedule"]), made)
    require("SecurityGroupIngress" not in made["AWS::EC2::SecurityGroup"], made)
    print("cdk: the guide's stack has the boot script, and a deadline")


def founding() -> None:
    """With no GPU, only the TensorFlow report and its controls must run. It downloads some gigabytes."""
    option = "-var-file=founding.tfvars"
    with aws():
        job = apply(option)
        run_to_its_end(job, 480)
        results = bring_home(job, option)
    verdicts = {f"{one['case']}:{one['variant']}": one["verdict"] for one in merged(results)["results"]}
    print(json.dumps(verdicts, indent=1))
    ran = [verdict for verdict in verdicts.values() if verdict != "skipped"]
    require(ran[:3] == ["faults", "clean", "clean"], (results / "log").read_text())


if __name__ == "__main__":
    run_parts([bundle, hang, failed_install, taken_back, settings, bad_input, cdk, founding], usual=7)
