"""A real PostgreSQL, and a real PgBouncer, on loopback."""

import asyncio
import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import asyncpg

from tests.support.programs import require
from tests.support.server import eventually, free_port

HOW_TO_GET = "micromamba create -y -p .tools/conda -c conda-forge postgresql temporalio-cli"
PASSWORD = "a-password-for-tests"


class Postgres:
    """Its locale does not sort by bytes, as in most real databases."""

    def __init__(self, *, fsync=False):
        self._bin = Path(require("postgres", HOW_TO_GET)).resolve().parent
        self._settings = {"fsync": fsync, "unix_socket_directories": "", "port": free_port()}
        self._numbers = itertools.count()
        self._user = {}
        self.process = None

    def __enter__(self):
        # Not under pytest's own folder, which only its user may enter.
        self._folder = Path(tempfile.mkdtemp(prefix="senate-postgres-"))
        self.log = self._folder / "log"
        try:
            self._initialise()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGQUIT)
        shutil.rmtree(self._folder)

    def start(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        self.process = self._launch("postgres", "-D", "data", "-h", "127.0.0.1", *settings)

        def answers():
            assert self.process.poll() is None, self.log.read_text()
            try:
                return query(self.url("postgres"), "SELECT 1")
            except (OSError, asyncpg.CannotConnectNowError):
                return False

        eventually(answers, 60)

    def stop(self, how=signal.SIGINT):
        """SIGINT is a fast shutdown. SIGQUIT is as good as a crash."""
        if self.process is not None:
            self.process.send_signal(how)
            self.process.wait(60)

    def url(self, database):
        return f"postgresql://senate:{PASSWORD}@127.0.0.1:{self._settings['port']}/{database}"

    def new_database(self, options=""):
        name = f"store{next(self._numbers)}"
        query(self.url("postgres"), f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def empty_database(self):
        """The same one each time, which is much quicker than a new one."""
        url = self.url("postgres")
        query(url, "DROP SCHEMA IF EXISTS senate CASCADE")
        return url

    def use_tls(self, certificate, key):
        """Connections may then use TLS, or not."""
        for source, name in ((certificate, "server.crt"), (key, "server.key")):
            self._write(f"data/{name}", source.read_text())
        self._settings["ssl"] = True
        self.stop()
        self.start()

    @contextmanager
    def pooler(self, mode, **settings):
        """Gives the URL of the database `postgres` through PgBouncer."""
        program = require("pgbouncer", "apt-get install pgbouncer, and put /usr/sbin on PATH")
        port, own_port = free_port(), self._settings["port"]
        settings |= {"pool_mode": mode, "listen_addr": "127.0.0.1", "listen_port": port}
        settings |= {"unix_socket_dir": "", "auth_type": "scram-sha-256", "auth_file": "users"}
        lines = ["[databases]", f"postgres = host=127.0.0.1 port={own_port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        self._write("pooler.ini", "\n".join(lines))
        self._write("users", f'"senate" "{PASSWORD}"\n')
        process = self._launch(program, "pooler.ini")

        def listens():
            assert process.poll() is None, self.log.read_text()
            return f"listening on 127.0.0.1:{port}" in self.log.read_text()

        try:
            eventually(listens)
            yield self.url("postgres").replace(f":{own_port}/", f":{port}/")
        finally:
            process.kill()
            process.wait()

    def _write(self, name, text):
        (path := self._folder / name).write_text(text)
        path.chmod(0o600)
        if self._user:
            os.chown(path, self._user["user"], self._user["group"])

    def _initialise(self):
        (self._folder / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            self._give_up_root()
        initdb = self._launch(
            *("initdb", "-D", "data", "-U", "senate", "--no-sync", "--encoding=UTF8"),
            *("--auth=scram-sha-256", "--pwfile=password"),
            *("--locale=C", "--locale-provider=icu", "--icu-locale=en-US"),
        )
        assert initdb.wait() == 0, self.log.read_text()

    def _give_up_root(self):
        """PostgreSQL refuses to run as root."""
        nobody = pwd.getpwnam("nobody")
        self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        for path in (self._folder, self._folder / "password"):
            os.chown(path, nobody.pw_uid, nobody.pw_gid)
        if subprocess.run(["test", "-x", self._bin / "postgres"], **self._user).returncode:
            # That user cannot reach the installation, which works as well from elsewhere.
            copy = self._folder / "programs"
            shutil.copytree(self._bin.parent, copy, symlinks=True, copy_function=_link_or_copy)
            self._bin = copy / "bin"

    def _launch(self, program, *arguments):
        with self.log.open("a") as log:
            command = [self._bin / program, *arguments]
            return subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log, **self._user)


def _link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def query(url, sql, *arguments):
    """The rows of one statement, as tuples. It may be called from a coroutine too."""

    async def fetch():
        connection = await asyncpg.connect(url, server_settings={"search_path": "senate"})
        try:
            return [tuple(row) for row in await connection.fetch(sql, *arguments)]
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, fetch()).result()
