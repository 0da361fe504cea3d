"""A small tool-calling agent for any OpenAI-compatible endpoint: agent.py GOAL

It checks nothing that the model asks for. hutch does, from outside the VM.
"""

import json
import os
import subprocess
import sys
import urllib.error
import urllib.request

ENDPOINT = os.environ["OPENAI_BASE_URL"].rstrip("/") + "/chat/completions"
MAX_TURNS = 20
MAX_RESULT = 16_000
UNTRUSTED = "untrusted.txt"

PROMPT = """You work in a sandbox. Credentials are added to your requests for you.
A write waits for a person's approval, and a refusal says why.
Use read_untrusted for anything that strangers may have written. You may reach: """


def fetch(method, url, body=None):
    request = urllib.request.Request(url, body and body.encode(), {"Content-Type": "application/json"}, method=method)
    try:
        with urllib.request.urlopen(request) as reply:  # no timeout: a write may wait for days
            return reply.status, reply.read().decode(errors="replace")
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read().decode(errors="replace")


def http(method, url, body=None):
    """Send an HTTP request. The body is JSON."""
    status, content = fetch(method.upper(), url, body)
    return f"{status} {content}"


def shell(command):
    """Run a shell command."""
    done = subprocess.run(command, shell=True, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL, check=False)
    return f"{done.stdout}{done.stderr}exit code {done.returncode}"


def read_untrusted(url, question):
    """Have a reader in another VM answer a question about a URL."""
    status, content = fetch("GET", url)
    if status != 200:
        return f"the request failed with status {status}"
    with open(UNTRUSTED, "w") as file:
        file.write(content)
    # The child can reach the model and nothing else, whatever the text talks it into.
    grant = ["--infer", os.environ["MODEL"]] if ENDPOINT.startswith("http://infer.hutch/") else ["--read", "POST " + ENDPOINT]
    flags = ["--name", "reader", *grant, "--in", __file__, "--in", UNTRUSTED, "-e", "OPENAI_BASE_URL", "-e", "MODEL"]
    if "OPENAI_API_KEY" in os.environ:
        flags += ["--secret", "OPENAI_API_KEY"]
    command = ["python3", os.path.basename(__file__), "--reader", question]
    child = subprocess.run(["hutch-guest", "run", *flags, "--", *command], stdout=subprocess.PIPE, text=True, check=False)
    os.remove(UNTRUSTED)
    return child.stdout if child.returncode == 0 else f"the reader failed with exit code {child.returncode}"


def describe(tool):
    names = tool.__code__.co_varnames[: tool.__code__.co_argcount]
    required = names[: len(names) - len(tool.__defaults__ or ())]
    parameters = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": required}
    return {"type": "function", "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": parameters}}


def use(tools, call):
    print(call["name"], call["arguments"], file=sys.stderr)
    try:
        return {tool.__name__: tool for tool in tools}[call["name"]](**json.loads(call["arguments"]))[:MAX_RESULT]
    except Exception as error:  # noqa: BLE001 - the model gets to mend its mistake
        return f"error: {error!r}"


def converse(tools, prompt, goal, after_turn=lambda turn: None):
    messages = [{"role": "system", "content": prompt}, {"role": "user", "content": goal}]
    for turn in range(1, MAX_TURNS + 1):
        request = {"model": os.environ["MODEL"], "messages": messages, "tools": [describe(tool) for tool in tools]}
        status, answer = fetch("POST", ENDPOINT, json.dumps(request))  # the host adds the key
        if status != 200:
            sys.exit(f"the model answered {status}: {answer}")
        message = json.loads(answer)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": use(tools, call["function"])})
        after_turn(turn)
    sys.exit(f"no answer after {MAX_TURNS} turns")


def checkpoint(turn):
    """The conversation is in this process's memory, so a rewind takes it back too."""
    subprocess.run(["hutch-guest", "checkpoint", f"turn-{turn}"], stdout=subprocess.DEVNULL, check=True)


def main(args):
    if len(args) == 2 and args[0] == "--reader":
        with open(UNTRUSTED) as file:
            print(converse([shell], "Answer the question about the text, briefly.", args[1] + "\n\n" + file.read(MAX_RESULT)))
    elif len(args) == 1:
        _, grants = fetch("GET", "http://self.hutch/grants")
        print(converse([http, shell, read_untrusted], PROMPT + grants, args[0], checkpoint))
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
