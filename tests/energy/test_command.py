import json
import signal
import subprocess

from tests.support import harness


def spend(machine):
    """A command that uses 300 J."""
    counter = machine.zone("0", "package-0", start=0) / "energy_uj"
    return ["sh", "-c", 'echo 300000000 > "$0.new" && mv "$0.new" "$0"; echo working; exit 7', counter]


def test_json_is_all_of_stdout_and_the_exit_code_is_the_commands(machine):
    done = harness("energy", "--json", "--", *spend(machine), expect=7)
    assert (json.loads(done.stdout)["joules"], done.stderr) == (300, "working\n")


def test_the_report_keeps_out_of_a_pipeline(machine):
    done = harness("energy", *spend(machine), expect=7)
    assert done.stdout == "working\n"
    assert done.stderr.startswith("300 J in ") and "package-0" in done.stderr


def test_no_sensor_is_not_zero_and_the_command_keeps_its_options(machine):
    done = harness("energy", "echo", "--json", "--help")
    assert done.stdout == "--json --help\n" and "unavailable" in done.stderr


def test_bad_input(machine, scratch):
    machine.gpu()
    assert "Cannot run 'no-such-program'" in harness("energy", "no-such-program", expect=2).stderr
    assert "nvidia-smi -L" in harness("energy", "--gpu", "4", "touch", "ran", expect=2).stderr
    harness("energy", "--idle", "nan", "touch", "ran", expect=2)
    assert not (scratch / "ran").exists()


def test_a_stopped_command_still_gets_its_reading(machine):
    machine.gpu()
    words = ["harness", "energy", "--json", "sh", "-c", "echo ready; exec sleep 60"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        machine.advance(2)
        process.terminate()
        assert json.load(process.stdout)["joules"] == 400
    assert process.returncode == 128 + signal.SIGTERM
