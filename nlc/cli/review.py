"""`nlc review`. Its options are parsed before torch is imported."""

import argparse
import threading
import webbrowser


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", help="the run folder of an audit or a fit")
    parser.add_argument("--data", metavar="PATH", help="where the run's data is, if it has moved or was in memory")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1; by default any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(folder: str, data: str | None, port: int, no_browser: bool) -> None:
    from nlc.reviewing.commands import next_command
    from nlc.serving.desk import Desk
    from nlc.serving.server import listen

    desk = Desk(folder, data)
    server, address = listen(desk, port)
    print(f"Review at {address}\nEach decision goes to {desk.ledger.path} at once. Ctrl+C stops.", flush=True)
    if not no_browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()  # until Ctrl+C
    if desk.ledger.path.exists():
        print(f"\nTo go on with your decisions:\n{next_command(desk.first, str(desk.ledger.path))}")
