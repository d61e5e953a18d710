#!/usr/bin/env python3
"""Usage: ci/joins.py [COUNT [FIRST_SEED]]

Tests the joins between features, on generated projects with a planted truth (500, from the seed 1). Each
answer must be that truth or inconclusive, and the user's folder must gain nothing that was not asked for.
It fails on any wrong answer, or if 5% are inconclusive. Such projects are then kept.
"""

from __future__ import annotations

import collections
import importlib.util
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
import traceback
import venv
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Callable

from joins_gpu import build_driver, script_with_fault
from joins_project import Project, Shape
from measuring import PROGRAM


class Wrong(Exception):
    pass


class Inconclusive(Exception):
    pass


def expect(condition: object, claim: str, evidence: object = "") -> None:
    if not condition:
        raise Wrong(f"not so: {claim}\n{evidence}")


class User:
    """Runs crashrate in a project, as its maintainer would."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.out = project.root / "report"

    def start(self, words: list[str], folder: Path | None = None) -> subprocess.Popen[str]:
        own = ["--yes", "--json", "-", "--store", str(self.project.root / "store")]
        return subprocess.Popen(
            [PROGRAM, words[0], *own, *words[1:]],
            cwd=folder or self.project.top,
            env=self.project.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def ask(self, words: list[str], codes: tuple[int, ...] = (0,), folder: Path | None = None) -> Any:
        process = self.start(words, folder)
        out, err = process.communicate()
        if process.returncode == 3 and 3 not in codes:
            raise Inconclusive(f"{words[0]}: {json.loads(out).get('summary')}")
        expect(
            process.returncode in codes, f"{words} exits with one of {codes}", f"{process.returncode}: {err}"
        )
        return json.loads(out) if out else None

    def on_target(self, command: str, *flags: str) -> list[str]:
        first, last = self.project.target()
        seed = ["--seed", str(self.project.dice.getrandbits(30))]
        return [command, *first, *seed, *flags, *last]

    def state(self) -> list[str]:
        """All that git or a listing could see of the user's checkout."""
        top = self.project.top
        files = [file for file in top.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
        return sorted(
            f"{file.relative_to(top)} {file.stat().st_size}" for file in files if ".git" not in file.parts
        ) + [
            self.project.git("for-each-ref"),
            self.project.git("rev-parse", "HEAD"),
        ]

    def search(self, words: list[str]) -> Any:
        """It must leave the checkout alone, and come to the same answer if it is interrupted on the way."""
        before = self.state()
        if self.project.dice.random() < 0.3:
            process = self.start(words)
            time.sleep(self.project.dice.uniform(0.2, 1.5))
            process.send_signal(self.project.dice.choice([signal.SIGINT, signal.SIGTERM, signal.SIGKILL]))
            err = process.communicate()[1]
            expect(
                process.returncode in (0, 3, 130, 143) or process.returncode < 0, "it can be interrupted", err
            )
            latest = self.ask(["show"], (0, 2))
            if latest and latest["kind"] == words[0]:
                words = ["resume"]
        answer = self.ask(words)
        expect(self.state() == before, "the checkout is as it was", set(self.state()) ^ set(before))
        return answer

    def check_bundle(self, bundle: Path) -> None:
        """Elsewhere, and with the project out of reach."""
        project = self.project
        with zipfile.ZipFile(bundle) as files:
            expect(
                not any(b"PRIVATE-NOTE" in files.read(name) for name in files.namelist()),
                "no other file is in it",
            )
        elsewhere = project.root / "elsewhere"
        elsewhere.mkdir()
        hidden = [folder for folder in (project.top, project.root / "cache/environments") if folder.exists()]
        for folder in hidden:
            folder.rename(f"{folder}.hidden")
        try:
            replayed = self.ask(["replay", str(bundle)], folder=elsewhere)
        finally:
            for folder in hidden:
                shutil.rmtree(folder, ignore_errors=True)
                Path(f"{folder}.hidden").rename(folder)
        expect(replayed["reproduced"], "the bundle replays elsewhere", replayed["results"][0]["summary"])
        notes = " ".join(replayed["results"][0]["notes"])
        expect("own binaries" not in notes, "the bundle builds from its sources", notes)

    def check_fix(self, bundle: Path) -> None:
        project = self.project
        for is_fixed in (False, True):
            if is_fixed:
                project.fix()
            if project.shape.install == "editable":
                subprocess.run(project.build, shell=True, check=True, cwd=project.top, env=project.variables)
            answer = self.ask(["replay", str(bundle), "--here"])
            expect(
                answer["fixed"] is is_fixed,
                f"`fixed` is {is_fixed}",
                (answer["own"], answer["results"][0]["summary"]),
            )

    def check_report(self, answer: Any) -> None:
        shape = self.project.shape
        issue = (self.out / "issue.md").read_text()
        if answer["introduced_in"] is None:
            raise Inconclusive(answer["stages"][4]["summary"])
        expect(
            answer["introduced_in"] == self.project.guilty, "it names the guilty commit", answer["summary"]
        )
        owner = shape.name if shape.workload == "program" else "tabular"
        expect(
            answer["title"].startswith(f"{owner}: SIGSEGV in measure_cell"),
            "the title is right",
            answer["title"],
        )
        parts = [
            "native/cells.c | 2",
            "at address 0x0",
            "the planted line",
            "To reproduce",
            self.project.build,
        ]
        places = [issue.find(part) for part in parts]
        expect(-1 not in places and places == sorted(places), f"the issue has {parts}, in that order", issue)
        expect(str(self.project.root / "cache") not in issue, "the issue names no checkout", issue)
        seeds = {"always": [], "hash": ["PYTHONHASHSEED"], "seed": ["CRASHRATE_SEED"]}[shape.chance]
        expect(list(answer["pinned"]) in (seeds, []), f"only {seeds} is pinned", answer["pinned"])
        if seeds and not answer["pinned"]:
            raise Inconclusive("the seed was not found")
        if shape.workload == "script":
            lines = answer["script_text"].split("\n")[:-1]
            expect(len(lines) == 2 and lines[1].startswith("tabular.measure(7"), "two lines are left", lines)


def night(user: User) -> None:
    """A green night and a red one, the command that it prints, the report, and the fix."""
    project = user.project
    project.check_out(project.good)
    user.ask(user.on_target("run", "--max-rate", "25%"))
    project.check_out(project.bad)
    onset = user.ask(user.on_target("run", "--max-rate", "3%"), (1,))["results"][0]["onset"]
    ends = [onset[end]["commit"]["hash"] for end in ("last_green", "first_red")]
    expect(ends == [project.good, project.bad], "it names both commits", onset)
    command = onset["command"][1:]
    expect("--git" in command, "its command searches them", command)
    offline = ["--no-install"] if project.shape.workload == "pytest" else []
    user.check_report(user.search([command[0], "-o", str(user.out), "--seed", "1", *offline, *command[1:]]))
    user.check_bundle(user.out / "bundle.zip")
    user.check_fix(user.out / "bundle.zip")


def bisection(user: User) -> None:
    project = user.project
    answer = user.search(user.on_target("bisect", "--git", f"{project.good}..{project.bad}"))
    found = [(change["kind"], change["after"]) for change in answer["changes"]]
    expect(found == [("introduced", project.guilty)], "it names the guilty commit", answer["summary"])


def bundle_of_a_run(user: User) -> None:
    """The project has been built before, as on a developer's machine."""
    project = user.project
    subprocess.run(["sh", "build.sh"], check=True, cwd=project.top, env=project.variables)
    user.ask(user.on_target("run", "-n", "30", "--bundles", str(user.out)), (1,))
    (bundle,) = user.out.iterdir()
    user.check_bundle(bundle)
    user.check_fix(bundle)


def edit(user: User) -> None:
    """The configuration stops the crash in the middle of a run."""
    project = user.project
    process = user.start(user.on_target("run", "-n", "100000"))
    while not ((user.ask(["show"], (0, 2)) or {}).get("results") or [{}])[0].get("trials"):
        expect(process.poll() is None, "the run goes on", process.poll())
    is_interrupted = project.dice.random() < 0.5
    if is_interrupted:
        process.send_signal(signal.SIGINT)
        process.communicate()
    name = "repro/test_cells.py" if project.shape.workload == "pytest" else "config/run.json"
    project.write({name + ".new": (project.top / name).read_text().replace("7", "1")})
    (project.top / (name + ".new")).rename(project.top / name)
    process = user.start(["resume"]) if is_interrupted else process
    try:
        err = process.communicate(timeout=60)[1]
    except subprocess.TimeoutExpired:
        process.kill()
        raise Wrong("it went on with the edited file") from None
    expect(Path(name).name in err and "never pooled" in err, "it names the file", err)
    result = user.ask(["show"])["results"][0]
    if project.shape.chance == "always":
        expect(result["faults"]["count"] == result["trials"], "no later trial is counted", result["summary"])


def misled_bisection(user: User) -> None:
    """Every commit would run the user's own build, so the only right answer is to say so."""
    project = user.project
    subprocess.run(project.build, shell=True, check=True, cwd=project.top, env=project.variables)
    answer = user.ask(user.on_target("bisect", "--git", f"{project.good}..{project.bad}"), (3,))
    expect("your own checkout" in answer["summary"], "it says why", answer["summary"])


def wrong_output(user: User) -> None:
    """Noise is no fault, and a jump is one, also in a trial that the check learns from."""
    dice, script = user.project.dice, user.project.root / "losses.awk"
    planted, step = dice.sample(range(1, 13), dice.randrange(4)), dice.randrange(1, 6)
    noise, digits = dice.choice([0, 1e-7, 1e-5]), dice.choice(["%.4f", "%.17g", "%.6e"])
    jump = " || ".join(["0", *(f"trial == {trial}" for trial in planted)])
    loss = f"(1 + {noise} * rand() + 0.05 * (({jump}) && step >= {step})) / step"
    script.write_text(
        f'BEGIN {{ srand(trial); for (step = 1; step < 6; step++) printf "loss {digits}\\n", {loss} }}'
    )
    flags = ["-n", "12", "-j", dice.choice("12"), "--check-output", "loss"]
    command = ["awk", "-v", "trial={trial}", "-f", str(script)]
    result = user.ask(["run", *flags, "--", *command], (0, 1), user.project.root)["results"][0]
    expect(result["outcomes"]["wrong_result"] == len(planted), f"trials {planted} are wrong", result)
    for fault in result["signatures"]:
        expect(fault["wrong_line"]["number"] == step, f"line {step} is the first to differ", fault)


def device_fault(user: User) -> None:
    """With a whole dump the launch must be certain. With less, it or its graph must be a suspect."""
    project, driver = user.project, user.project.root.parent / "driver"
    lines, planted = script_with_fault(project.dice)
    script = project.root / "launches.py"
    script.write_text("\n".join(lines))
    evidence = project.dice.choice(["FAKE_CUDA=13000", "FAKE_CUDA=12020", "FAKE_WARP_HAS_EXITED=1"])
    variables = [
        "FAKE_GPUS=1",
        "FAKE_CUDA=13000",
        f"LD_LIBRARY_PATH={driver}",
        f"PYTHONPATH={driver}/site-packages",
        evidence,
    ]
    flags = [f"--env={variable}" for variable in variables]
    fault = user.ask(["run", "-n", "1", *flags, str(script)], (1,), project.root)["results"][0]["signatures"][
        0
    ]
    if evidence == "FAKE_CUDA=12020" and "driver.cuGraphLaunch(0, 16)" in lines:
        planted = lines.index("driver.cuGraphLaunch(0, 16)") + 1
    suspects = [launch["location"]["line"] for launch in fault["suspects"]]
    expect(planted in suspects, f"line {planted} is a suspect", fault)
    is_certain = evidence == "FAKE_CUDA=13000" or len(suspects) == 1
    expect(
        (fault["location"] or {}).get("line") == (planted if is_certain else None),
        "the location is right",
        fault,
    )


STORIES: list[Callable[[User], None]] = [night, bisection, edit, bundle_of_a_run, bisection, misled_bisection]


def tools_in(folder: Path) -> dict[str, str]:
    """The variables of a user whose only packages are those that a project gets."""
    # Valgrind would take most of the time, and has nothing to find.
    (folder / "bin").mkdir()
    for place in reversed(os.get_exec_path()):
        for tool in Path(place).glob("*"):
            if not tool.name.startswith(("valgrind", "python", "pip", "uv")):
                (folder / "bin" / tool.name).unlink(missing_ok=True)
                (folder / "bin" / tool.name).symlink_to(tool)
    (folder / ".gitconfig").write_text(
        '[user]\nname = Tester\nemail = tester@example.invalid\n[protocol "file"]\nallow = always\n'
    )
    venv.create(folder / "with-pip", with_pip=True, symlinks=True)
    kept = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    return {**kept, "PATH": str(folder / "bin"), "HOME": str(folder), "PIP_NO_INDEX": "1", "LANG": "C.UTF-8"}


def generate(seed: int, folder: Path, tools: dict[str, str]) -> tuple[Project, Callable[[User], None]]:
    dice = random.Random(seed)
    story = STORIES[seed % len(STORIES)]
    shape = Shape.drawn(dice, importlib.util.find_spec("pytest") is not None)
    if story is misled_bisection:
        shape.workload, shape.install = "script", dice.choice(["in-place", "copy"])
    if shape.workload == "pytest" and shape.install in ("copy", "pip"):
        # Otherwise `python3 -m pytest` would import the sources at the top, which have no library.
        shape.layout = "src"
    root = folder / str(seed)
    venv.create(root / "venv", symlinks=True)
    (site,) = (root / "venv").glob("lib/python*/site-packages")
    if shape.workload == "pytest":
        (site / "tools.pth").write_text(sysconfig.get_path("purelib") + "\n")
    elif shape.install == "pip":
        shutil.copytree(next(folder.glob("with-pip/lib/python*/site-packages/pip")), site / "pip")
    variables = {
        **tools,
        "PATH": f"{root}/venv/bin:{tools['PATH']}",
        "VIRTUAL_ENV": str(root / "venv"),
        "CRASHRATE_CACHE": str(root / "cache"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    project = Project(shape, root, variables, dice, reads_own_checkout=story is misled_bisection)
    project.make()
    if shape.install == "editable":
        project.install_as_editable(site)
    return project, story


def judge(seed: int, folder: Path, tools: dict[str, str]) -> str:
    start = time.monotonic()
    project, story = generate(seed, folder, tools)
    verdict, detail = "right", ""
    try:
        story(User(project))
        device_fault(User(project))
        wrong_output(User(project))
    except Inconclusive as reason:
        verdict, detail = "inconclusive", f"\n{reason}"
    except Exception as error:
        verdict, detail = "wrong", f"\n{error if isinstance(error, Wrong) else traceback.format_exc()}"
    shape = ", ".join(vars(project.shape).values())
    print(
        f"{seed} {story.__name__} ({shape}) {time.monotonic() - start:.0f} s: {verdict}{detail}", flush=True
    )
    if verdict == "right":
        shutil.rmtree(project.root)
    return verdict


def main() -> None:
    count, first = map(int, [*sys.argv[1:], *["500", "1"][len(sys.argv) - 1 :]])
    folder = Path(tempfile.mkdtemp(prefix="crashrate-joins-")).resolve()
    tools = tools_in(folder)
    build_driver(folder / "driver")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        verdicts = collections.Counter(
            pool.map(lambda seed: judge(seed, folder, tools), range(first, first + count))
        )
    print(f"{verdicts['right']} right, {verdicts['inconclusive']} inconclusive, {verdicts['wrong']} wrong")
    if verdicts["wrong"] or 20 * verdicts["inconclusive"] >= count:
        sys.exit(f"The projects without a right answer are in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
