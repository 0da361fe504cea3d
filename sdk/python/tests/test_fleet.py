"""TestPeerSDK in e2e runs these, in the state folder of a fleet's admin. Its node is pi, with the label site=north."""

import itertools
import pathlib
import tempfile
import unittest
from contextlib import closing

import hutch


class FleetTest(unittest.TestCase):
    def test_dispatch_and_events(self):
        fleet = hutch.Fleet()
        cursor = list(fleet.events(follow=False))[-1]["cursor"]
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "note").write_text("🍅")
            command = """printf '"%s%s"' $(cat note) $A >/out/result.json; printf %s "$B" >/out/b; exit 3"""
            [task] = fleet.dispatch(command, labels={"site": "north"}, all=True, inputs=[folder + "/note"], env={"A": "🌱", "B": "a \u2028 \x7f"})
            with closing(fleet.events(after=cursor, kinds=["task"], node="pi")) as events:
                [event] = itertools.islice(events, 1)
            self.assertEqual((event["task"]["id"], event["task"]["result"]), (task, "🍅🌱"))
            self.assertEqual(fleet.wait(task, out=folder + "/out")["exit_code"], 3)
            self.assertEqual(pathlib.Path(folder, "out/result.json").read_text(), '"🍅🌱"')
            self.assertEqual(pathlib.Path(folder, "out/b").read_text(), "a \u2028 \x7f")

        [task] = fleet.dispatch(["sleep", "999"], nodes=["pi"])
        with self.assertRaisesRegex(hutch.HutchError, "did not finish"):
            fleet.wait(task, timeout=0.5)
        fleet.cancel(task)
        self.assertEqual(fleet.wait(task)["state"], "cancelled")

    def test_refusals(self):
        fleet = hutch.Fleet()
        with self.assertRaisesRegex(hutch.HutchError, "nobody"):
            fleet.dispatch("true", nodes=["nobody"])
        with self.assertRaisesRegex(hutch.HutchError, "nothing"):
            fleet.wait("nothing")
        with self.assertLogs("hutch"), self.assertRaisesRegex(hutch.HutchError, "cursor"):
            next(fleet.events(after="bad"))
