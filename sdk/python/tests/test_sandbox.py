"""TestPeerSDK in e2e runs these. It gives them a state folder in which no node runs yet, and a server at api.test."""

import json
import os
import subprocess
import sys
import tempfile
import time
import unittest

import hutch


def cli(*args):
    return subprocess.run(["hutch", *args], check=True, stdout=subprocess.PIPE, text=True).stdout


def show(task):
    return json.loads(cli("show", task, "--json"))


def ended(task):
    return json.loads(subprocess.run(["hutch", "wait", task, "--json"], check=False, capture_output=True).stdout)["state"]


class SandboxTest(unittest.TestCase):
    def test_commands(self):
        with hutch.Sandbox(env={"A": "task", "B": "task"}, steps=[{"run": "sleep 1; mkdir made"}]) as box:
            result = box.run("ls /task; echo $PWD $A $B; printf '\\377é' >&2; exit 3", cwd="/tmp", env={"A": "1"})
            self.assertEqual(result, hutch.Result(3, "made\n/tmp 1 task\n", "\ufffdé", ""))
            self.assertEqual(box.run(["echo", "$A"]).stdout, "$A\n")
            self.assertEqual(box.run(["nothing"]).exit_code, 127)
            self.assertEqual(box.run("sleep 999", timeout=0.5), hutch.Result(124, "", "", "timed out after 500ms"))
            with self.assertRaisesRegex(hutch.HutchError, "printing over 16MiB"):
                box.run("cat /dev/zero")

            stream = box.stream("echo first; exec sleep 999")
            self.assertEqual(next(stream), hutch.Output("stdout", b"first\n"))
            stream.close()
            self.assertEqual(box.run("while grep -qs sleep /proc/[0-9]*/comm; do :; done", timeout=60).exit_code, 0)
            self.assertEqual(list(box.stream("exit 4")), [hutch.Exit(4, "")])
            box.files.write("/out/result.json", '{"ripe": 12}')
        self.assertEqual((show(box.id)["state"], box.task["result"]), ("succeeded", {"ripe": 12}))
        with self.assertRaisesRegex(hutch.HutchError, "is succeeded"):
            box.run("true")

    def test_files(self):
        with hutch.Sandbox() as box:
            data = os.urandom(1_000_001)
            box.files.write("a b/é?#{x}%", data)
            box.files.write("tool", "#!/bin/sh\nln -s a*/* link", mode=0o755)
            box.files.write("empty", "")
            self.assertEqual(box.run("./tool").exit_code, 0)
            self.assertEqual((box.files.read("link"), box.files.read_text("empty")), (data, ""))
            for path, status in [("missing", 404), ("a b", 400)]:
                with self.assertRaises(hutch.HutchError) as caught:
                    box.files.read(path)
                self.assertEqual(caught.exception.status, status)
            with self.assertRaisesRegex(hutch.HutchError, "not a regular file"):
                box.files.write("a b", data)

    def test_checkpoints_and_proposals(self):
        with hutch.Sandbox(read=["https://api.test/docs"], write=["https://api.test/orders"]) as box:
            self.assertIn("GET /docs", box.run("curl -s https://api.test/docs").stdout)
            box.files.write("note", "before")
            box.checkpoint("clean")
            box.files.write("note", "after")
            self.assertIn("POST /orders", box.run("curl -s -d tea https://api.test/orders", on_proposal=box.node.approve).stdout)
            denied = box.run("curl -s -d gin https://api.test/orders", on_proposal=lambda p: box.node.deny(p, "too early"))
            self.assertIn("too early", denied.stdout)
            with box.fork() as fork:
                self.assertEqual(fork.files.read_text("note"), "after")
            self.assertEqual([write["state"] for write in box.rewind("clean")], ["sent"])
            self.assertEqual(box.files.read_text("note"), "before")
            self.assertEqual([c["name"] for c in box.checkpoints()], ["clean"])

            waiting = next(box.stream("curl -s -d milk https://api.test/orders")).proposal
        self.assertEqual([p["id"] for p in box.node.proposals()], [waiting["id"]])
        box.cancel()
        self.assertEqual([p["state"] for p in box.proposals()], ["sent", "denied", "withdrawn"])
        self.assertEqual((show(box.id)["state"], fork.task["state"]), ("succeeded", "succeeded"))
        with self.assertRaisesRegex(hutch.HutchError, "has ended"):
            box.rewind("clean")

    def test_only_a_normal_close_succeeds(self):
        with self.assertRaises(ZeroDivisionError), hutch.Sandbox() as box:
            raise ZeroDivisionError
        self.assertEqual(show(box.id)["state"], "cancelled")
        with self.assertRaises(SystemExit), hutch.Sandbox() as box:
            sys.exit(0)
        self.assertEqual(show(box.id)["state"], "succeeded")

        crash = "import hutch, os\nwith hutch.Sandbox() as box: print(box.id, flush=True); os.kill(os.getpid(), 9)"
        crashed = subprocess.run([sys.executable, "-c", crash], check=False, capture_output=True, text=True).stdout.strip()
        self.assertEqual(ended(crashed), "cancelled")
        self.assertIn("its client or the node has stopped", show(crashed)["reason"])
        with self.assertRaisesRegex(hutch.HutchError, "exit code 124: timed out"), hutch.Sandbox(timeout=3) as box:
            ended(box.id)
        with self.assertRaisesRegex(hutch.HutchError, "exit code 3: a step failed"):
            hutch.Sandbox(steps=[{"run": "exit 3"}])

    def test_a_node_that_crashes(self):
        box = hutch.Sandbox()
        box.files.write("note", "kept")
        box.checkpoint("saved")
        stream = box.stream("echo up; sleep 999")
        next(stream)
        os.kill(json.loads(cli("status", "--json"))["pid"], 9)
        with self.assertRaisesRegex(hutch.HutchError, "the node went away"):
            next(stream)
        time.sleep(0.5)  # a dying process closes its sockets one by one
        with self.assertRaisesRegex(hutch.HutchError, "tether is gone"):
            box.close()
        with box.fork("saved") as fork:
            self.assertEqual(fork.files.read_text("note"), "kept")
            stream = fork.stream("echo up; sleep 999")
            next(stream)
            fork.cancel()
            with self.assertRaisesRegex(hutch.HutchError, "the task was stopped"):
                next(stream)

    def test_bad_input(self):
        for options, error, text in [
            ({"inputs": ["."]}, TypeError, "unknown option inputs"),
            ({"read": "https://api.test/**"}, TypeError, "takes a list"),
            ({"timeout": 0}, ValueError, "more than 0"),
            ({"memory": "1KiB"}, hutch.HutchError, "too little to boot"),
            ({"image": "nothing"}, hutch.HutchError, "nothing"),
            ({"node": hutch.Node(binary="no-hutch")}, hutch.HutchError, "put hutch on PATH"),
        ]:
            with self.subTest(options), self.assertRaisesRegex(error, text):
                hutch.Sandbox(**options)

    def test_a_long_state_folder(self):
        with tempfile.TemporaryDirectory(prefix="x" * 120) as home:
            node = hutch.Node(home)
            try:
                self.assertEqual(node.call("GET /v1/status")["home"], home)
            finally:
                subprocess.run(["hutch", "stop"], check=True, env={**os.environ, "HUTCH_HOME": home})
