"""A stand-in for SkyServer and the SDSS file archive, which runs the SQL that it is sent."""

import re
import sqlite3
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import parse_qs, urlsplit

SEARCH = "/dr17/en/tools/search/x_results.aspx"


class Archive(HTTPServer):
    """`files` maps a path to its bytes. `faults` maps a path to answers that come first, as (status, headers, body)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.faults, self.requests = {}, {}, []
        self.database = sqlite3.connect(":memory:", check_same_thread=False)
        self.database.execute("CREATE TABLE SpecObj (plate, mjd, fiberID, run2d, class, z, waveMin, waveMax, snMedian)")
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def search(self, sql):
        top, rest = re.fullmatch(r"\s*SELECT TOP (\d+) (.*)", sql, re.DOTALL).groups()
        rows = self.database.execute(f"SELECT {rest} LIMIT {top}")
        lines = [[column[0] for column in rows.description], *rows]
        return ("#Table1\n" + "".join(",".join(map(str, line)) + "\n" for line in lines)).encode()

    def answer(self, path, query):
        if self.faults.get(path):
            return self.faults[path].pop(0)
        if path == SEARCH and query["format"] == ["csv"]:
            return 200, {}, self.search(*query["cmd"])
        return (200, {}, self.files[path]) if path in self.files else (404, {}, b"Not found")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.requests.append(url.path)
        status, headers, body = self.server.answer(url.path, parse_qs(url.query))
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
