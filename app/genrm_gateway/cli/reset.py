"""`genrm-gateway reset`."""

import argparse

from genrm_gateway.cli.remote import add_url_flag, ask

add_arguments = add_url_flag


def run(arguments: argparse.Namespace) -> int:
    ask("POST", arguments.url, "/v1/reset")
    print("Every group of the namespace is forgotten.")
    return 0
