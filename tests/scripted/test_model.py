import json
import re
import subprocess
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from harness.scripted.script import Delegate, Fault, Prompt, Read, Script, Tool, next_use
from harness.scripted.server import ScriptedModel


def tool(name, *required, **optional):
    return Tool(name, {"properties": {key: {"type": "string"} for key in required} | optional, "required": required})


def played(script, tools, said="Fix it.", result="ok"):
    uses = []
    while use := next_use(script, Prompt(tools, said, [result] * len(uses))):
        uses.append((use.tool.name, use.arguments))
    return uses


def post(url, body):
    with urlopen(Request(f"{url}/v1/chat/completions", json.dumps(body).encode())) as response:
        return json.load(response)


SCRIPT = Script([Read("a b.py"), Delegate(["make"]), "ls"])
HELLO = {"model": "m", "messages": [{"role": "user", "content": "Hello"}]}


def test_an_agent_with_only_a_shell_takes_every_step_there():
    assert played(SCRIPT, [tool("terminal", "cmd")]) == [
        ("terminal", {"cmd": c}) for c in ("cat 'a b.py'", "make", "ls")
    ]


def test_an_agents_own_tools_are_used_and_its_sub_agent_gets_its_own_steps():
    tools = [tool("Bash", "command"), tool("Read", "file_path"), tool("Agent", "description", "prompt")]
    read, delegation, shell = played(SCRIPT, tools)
    assert (read, shell) == (("Read", {"file_path": "a b.py"}), ("Bash", {"command": "ls"}))
    assert set(delegation[1]) == {"description", "prompt"}
    assert played(SCRIPT, tools, said=delegation[1]["prompt"]) == [("Bash", {"command": "make"})]


def test_a_spawned_sub_agent_is_searched_for_and_waited_for():
    tools = [tool("tool_search", "query"), tool("spawn_agent", "message"), tool("wait_agent", "targets")]
    uses = played(Script([Delegate([])]), tools, result='{"agent_id":"7"}')
    assert [name for name, _ in uses] == ["tool_search", "spawn_agent", "wait_agent"]
    assert uses[2][1] == {"targets": ["7"]}


def test_an_agent_that_stops_only_on_a_command_is_given_it():
    said = "End with `echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT`."
    assert played(Script(), [tool("bash", "command")], said) == [("bash", {"command": said.split("`")[1]})]


def test_a_side_call_gets_no_tool_call():
    assert played(SCRIPT, []) == []


def test_errors_are_not_billed():
    with ScriptedModel(Script(fault=Fault(503, from_call=2, times=1))) as model:
        first = post(model.url, HELLO)
        for body, status in ((HELLO, "503"), ({"messages": 1}, "400")):
            with pytest.raises(HTTPError, match=status):
                post(model.url, body)
        post(model.url, HELLO)
    total = model.total()
    assert total.input + total.cache_write + total.cache_read + total.output == 2 * first["usage"]["total_tokens"]


def test_the_command_serves_until_it_is_stopped_and_then_prints_the_bill():
    command = [
        sys.executable,
        "-c",
        "from harness.cli import main; main()",
        "scripted-model",
        "--port=0",
        "--json",
        "ls",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stderr.readline())[0]
            answer = post(url, HELLO | {"tools": [{"function": {"name": "bash"}}]})
        finally:
            server.terminate()
        bill = json.load(server.stdout)
    assert answer["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == '{"command": "ls"}'
    assert (server.returncode, bill["calls"], bill["output"]) == (0, 1, answer["usage"]["completion_tokens"])
