"""Commands that start together where no service runs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from segcore.data.synthetic import write_shapes
from segserve import tenancy
from segserve.home import Home


def test_commands_that_start_together_all_succeed(alone):
    write_shapes(alone.folder / "shapes", count=6, test=0)
    commands = [alone.start(*command, "--json") for command in (["jobs"], ["inspect", "shapes"])]
    replies = [command.communicate() for command in commands]
    assert [command.returncode for command in commands] == [0, 0], replies
    assert json.loads(replies[1][0])["samples"] == 6


def test_a_host_stays_until_its_guests_have_left(tmp_path):
    home, is_waiting = Home(tmp_path), threading.Event()
    with tenancy.holding(home), tenancy.inviting(home, "http://host"), ThreadPoolExecutor() as pool:
        with tenancy.visiting(home) as address:
            leaving = pool.submit(tenancy.see_guests_out, home, is_waiting.set)
            assert is_waiting.wait(60)
            assert (address, leaving.done()) == ("http://host", False)
        leaving.result()
        with tenancy.visiting(home) as address:
            assert address is None


def test_the_address_of_a_killed_service_is_not_used(tmp_path):
    home = Home(tmp_path)
    home.address_file.write_text("http://dead")
    with tenancy.holding(home):
        assert tenancy.running_address(home) is None
