from ansible.errors import AnsibleConnectionFailure
from ansible.plugins.connection import ConnectionBase


class Connection(ConnectionBase):
    transport = "nowhere"

    def _connect(self, *_args, **_kwargs):
        raise AnsibleConnectionFailure("nobody is there")

    exec_command = put_file = fetch_file = _connect

    def close(self):
        self._connected = False
