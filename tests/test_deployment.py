"""The commands of docker/compose.yaml, as processes on loopback, with TLS and node keys."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
from contextlib import suppress

import psutil
import pytest
import tomli_w
import yaml
from support import ROOT, free_port, read_run, wait_for

from fedlm_guard.engines.quiet import quiet_environment
from fedlm_guard.engines.reaper import reaping

SERVICES = yaml.safe_load((ROOT / "docker" / "compose.yaml").read_text())["services"]
CONTAINER_HOME = "/home/fedlm/"


class Compose:
    """Each service gets a folder with its volumes. Only the addresses change."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.environment = quiet_environment(folder)
        self.environment["PATH"] = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
        for script, more in (
            ("make_keys", ["--nodes=5", f"--port={self.port}"]),
            ("make_demo_data", []),
        ):
            command = [sys.executable, ROOT / "docker" / f"{script}.py", "--folder", folder, *more]
            subprocess.run(command, check=True)

    def start(self, name, service, **variables):
        (home := self.folder / "containers" / name).mkdir(parents=True)
        for volume in service["volumes"]:
            source, target = volume.split(":")[:2]
            (home / target.removeprefix(CONTAINER_HOME)).symlink_to(self.folder / source)
        command = re.sub(
            r"\$\{(\w+):-(\w+)}", lambda m: variables.get(m[1], m[2]), service["command"]
        )
        changes = {"$$": "$", "0.0.0.0": "127.0.0.1", "superlink:": "127.0.0.1:"}
        for old, new in (changes | {" 8000": f" {self.port}", ":8000": f":{self.port}"}).items():
            command = command.replace(old, new)
        with (home / "log").open("wb") as log:
            return psutil.Popen(
                shlex.split(command.replace(" 9094", f" {free_port()}")),
                cwd=home,
                env=self.environment | service.get("environment", {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def log(self, name):
        return (self.folder / "containers" / name / "log").read_text()

    def flwr(self, *arguments):
        environment = self.environment | {"FLWR_HOME": str(self.folder / "keys" / "flower")}
        return subprocess.run(
            ["flwr", *arguments], env=environment, capture_output=True, text=True, timeout=120
        ).stdout

    def listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def running(self):
        processes = psutil.process_iter(["cwd", "status"])
        return [p for p in processes if (p.info["cwd"] or "").startswith(str(self.folder))]


def training(node):
    with suppress(psutil.Error):
        return any("flwr-clientapp" in " ".join(p.cmdline()) for p in node.children(recursive=True))


def test_four_nodes_train_on_their_own_files_behind_guard(small, tmp_path):
    compose = Compose(tmp_path)
    (tmp_path / "keys" / "public" / "node5.pub").unlink()
    config = small(
        {
            "run.output": "runs/first",
            "run.timeout": 200,
            "federation.min-nodes": 4,
            "data.rows-per-client": 0,
            "attack.lr-scale": 30,
            "train.lr": 3e-4,
        }
    )
    (file := tmp_path / "run.toml").write_text(tomli_w.dumps(config.model_dump(by_alias=True)))
    folder = tmp_path / "runs" / "first"

    with reaping(compose.environment["FLWR_HOME"]):
        link = compose.start("superlink", SERVICES["superlink"])
        wait_for(compose.listening)
        assert compose.start("register", SERVICES["register"]).wait(120) == 0
        ids = [int(number) for number in re.findall(r"SuperNode (\d+)", compose.log("register"))]
        nodes = [
            compose.start(f"node{n}", SERVICES[f"node{n}"], NODE4_MAY_ATTACK="true")
            for n in (1, 2, 3, 4)
        ]
        outsider = json.loads(json.dumps(SERVICES["node1"]).replace("keys/node1", "keys/node5"))
        assert compose.start("outsider", outsider).wait(120) != 0
        assert "Failed to activate SuperNode" in compose.log("outsider")

        assert "Successfully started" in compose.flwr("run", ROOT, "-c", file)
        wait_for((folder / "rounds.jsonl").exists)
        wait_for(lambda: not training(nodes[0]))
        wait_for(lambda: training(nodes[0]))
        for process in [nodes[0], *nodes[0].children(recursive=True)]:
            process.kill()
        wait_for((folder / "summary.json").exists)

        for process in (*nodes[1:], link):
            process.terminate()
            process.wait(60)
        wait_for(lambda: not compose.running(), 60)

    summary, rounds = read_run(folder)
    first, second = ({entry["client"]: entry for entry in line["clients"]} for line in rounds)
    assert [first[node]["attacking"] for node in ids] == [False, False, False, True]
    assert [first[node]["status"] for node in ids] == ["accepted"] * 3 + ["rejected"]
    assert [second[node]["status"] for node in ids] == [
        "dropped",
        "accepted",
        "accepted",
        "rejected",
    ]
    assert (summary["skipped-rounds"], summary["simulated"]) == (0, False)


def test_only_loopback_is_published_and_keys_are_private(tmp_path):
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:8000:8000"]
    assert not any("--insecure" in service["command"] for service in SERVICES.values())
    Compose(tmp_path)
    assert {key.stat().st_mode & 0o777 for key in tmp_path.glob("keys/*/*.key")} == {0o600}
    assert "KEY_OWNER=0:" not in (tmp_path / ".env").read_text()


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_compose_accepts_the_file():
    command = ["docker-compose", "-f", ROOT / "docker" / "compose.yaml", "config", "--quiet"]
    assert subprocess.run(command, env=os.environ | {"KEY_OWNER": "1000:1000"}).returncode == 0
