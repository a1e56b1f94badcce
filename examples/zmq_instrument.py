import random
import sys

import zmq

socket = zmq.Context().socket(zmq.REP)
socket.bind(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:5555")
while order := socket.recv_json():  # {"run": "...", "step": 7, "x": 9.84}
    responded = order["x"] > random.gauss(12, 1)  # give the stimulus and read the response here
    socket.send_json({"step": order["step"], "y": int(responded)})
