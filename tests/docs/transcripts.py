"""Does what a page of the manual tells its reader to do."""

import os
import re
import subprocess

BLOCK = re.compile(r"(?:this as `([^`]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
STEP = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def follow(page, folder, **variables):
    """Saves each block that follows "this as `NAME`:", and runs the commands of console blocks.

    A command must print what the page shows, where "..." stands for any text, and fail only if
    that has an error. Returns the number of commands.
    """
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    count = 0
    for name, language, body in BLOCK.findall(page.read_text()):
        if name:
            (folder / name).write_text(body)
        for command, shown in STEP.findall(body) if language == "console" else []:
            count += 1
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                continue
            result = subprocess.run(
                ["bash", "-c", f"exec 2>&1; {command}"],
                cwd=folder,
                env=environment,
                capture_output=True,
                text=True,
            )
            pattern = ".*".join(map(re.escape, shown.split("...")))
            assert re.fullmatch(pattern, result.stdout, re.DOTALL), f"$ {command}\n{result.stdout}"
            assert (result.returncode != 0) == ("error:" in shown), command
    return count
