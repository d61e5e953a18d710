"""Usage: send_requests.py PORT PATH..."""

import sys
from http.client import HTTPConnection

for path in sys.argv[2:]:
    connection = HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("POST", path)
    connection.getresponse().read()
