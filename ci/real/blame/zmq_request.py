"""Pass one message between two in-process ZeroMQ sockets, then shut down."""

import zmq

context = zmq.Context()
context.setsockopt(zmq.LINGER, 0)
inbox = context.socket(zmq.PULL)
inbox.bind("inproc://jobs")
outbox = context.socket(zmq.PUSH)
outbox.connect("inproc://jobs")
outbox.send(b"job 1")
print(inbox.recv())
outbox.close()
context.term()
