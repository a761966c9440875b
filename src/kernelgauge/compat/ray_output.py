"""For Ray 2.40 to 2.61."""

import sys


def keep_ray_off_stdout() -> None:
    """Ray tells of a lost node on stdout, which is for results, and has no setting for that."""
    worker = sys.modules.get("ray._private.worker")
    if tell := getattr(worker, "print_to_stdstream", None):
        vars(worker)["print_to_stdstream"] = lambda data, *rest, **named: tell(data | {"is_err": True}, *rest, **named)
