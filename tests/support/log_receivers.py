"""Receivers for the audit export, on loopback: a real rsyslog, and an OTLP one built on the protocol's definitions."""

import http.server
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse

RSYSLOGD = shutil.which("rsyslogd") or shutil.which("/usr/sbin/rsyslogd")

_RSYSLOG_CONFIG = """
global(workDirectory="{folder}" defaultNetstreamDriverCAFile="{folder}/cert.pem"
       defaultNetstreamDriverCertFile="{folder}/cert.pem" defaultNetstreamDriverKeyFile="{folder}/key.pem")
module(load="imtcp")
module(load="imudp")
module(load="imuxsock" sysSock.use="off")
input(type="imtcp" address="127.0.0.1" port="{tcp}")
input(type="imtcp" address="127.0.0.1" port="{tls}" streamDriver.name="ossl" streamDriver.mode="1"
      streamDriver.authMode="x509/certvalid")
input(type="imudp" address="127.0.0.1" port="{udp}")
input(type="imuxsock" socket="{folder}/log")
template(name="line" type="string" string="%pri-text% %hostname% %msgid% %msg%\\n")
if $programname == "shellquay" then action(type="omfile" file="{folder}/received" template="line")
"""


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as spare:
        spare.bind(("127.0.0.1", 0))
        return spare.getsockname()[1]


def certify(folder):
    """One certificate is the authority's, the receiver's and the client's. Return the settings that use it."""
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=logs -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *f"{request} {names}".split()], cwd=folder, check=True, capture_output=True)
    certificate = str(folder / "cert.pem")
    return {"export_ca_file": certificate, "export_cert_file": certificate, "export_key_file": str(folder / "key.pem")}


@contextmanager
def rsyslog(folder):
    """It has the default message limit, and its TLS port wants a client certificate."""
    ports = {"tcp": free_port(), "tls": free_port(), "udp": free_port(socket.SOCK_DGRAM)}
    tls, received = certify(folder), folder / "received"
    received.touch()
    (folder / "conf").write_text(_RSYSLOG_CONFIG.format(folder=folder, **ports))
    with (folder / "errors").open("wb") as errors:
        process = subprocess.Popen([RSYSLOGD, "-n", "-f", folder / "conf", "-i", folder / "pid"], stderr=errors)
    try:
        while not (_listens(ports["tcp"]) and _listens(ports["tls"]) and (folder / "log").exists()):
            assert process.poll() is None, (folder / "errors").read_text()
            time.sleep(0.02)
        urls = {scheme: f"{scheme}://127.0.0.1:{port}" for scheme, port in ports.items()}
        yield SimpleNamespace(urls=urls | {"unix": f"unix://{folder}/log"}, tls=tls, file=received, process=process)
    finally:
        process.kill()
        process.wait()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class _OtlpHandler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        request = ExportLogsServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        receiver.requests.append((self.path, self.headers))
        receiver.answering.wait()
        status, reply = receiver.status, ExportLogsServiceResponse()
        if status == 200:
            receiver.resources += request.resource_logs
        reply.partial_success.rejected_log_records = receiver.rejects
        reply.partial_success.error_message = str(self.headers)
        body = reply.SerializeToString()
        # Some real services quote the request's headers in their errors.
        self.send_response(status, self.headers["Authorization"])
        self.send_header("Content-Type", receiver.content_type)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


class OtlpReceiver(http.server.ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _OtlpHandler)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.status, self.content_type, self.rejects = 200, "application/x-protobuf", 0
        self.requests, self.resources, self.answering = [], [], threading.Event()
        self.answering.set()
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            context.load_cert_chain(tls["export_cert_file"], tls["export_key_file"])
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *exception):
        self.answering.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A sender that gives up closes its connection."""

    def logs(self):
        return [log for resource in self.resources for scope in resource.scope_logs for log in scope.log_records]

    def lines(self):
        return [log.body.string_value for log in self.logs()]
