"""Starts `serve`, and asks it what it has done."""

import re


def serve(project, *args, **options):
    server = project.start("serve", *args, "--port", 0, **options)
    server.wait_for("Dashboard: ")
    server.port = int(re.search(r"127.0.0.1:(\d+)", server.err)[1])
    return server


def windows(project, *args):
    return project.cli("windows", "--json", *args).json["windows"]
