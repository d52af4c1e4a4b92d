"""One container's status, as a kubelet would write it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from watchkeeper.kube.objects import Obj
from watchkeeper.project.pod_rules import State
from watchkeeper.support.timestamps import timestamp

CRASH_LOOP, NO_IMAGE, BAD_CONFIG = "CrashLoopBackOff", "ImagePullBackOff", "CreateContainerConfigError"

_FIRST_BACK_OFF, _LONGEST_BACK_OFF = 10, 300


@dataclass(frozen=True)
class Container:
    pod: Obj
    spec: Obj
    now: datetime

    @property
    def is_init(self) -> bool:
        return self.spec in self.pod["spec"].get("initContainers", ())

    @property
    def is_sidecar(self) -> bool:
        return self.is_init and self.spec.get("restartPolicy") == "Always"

    @property
    def before(self) -> Obj:
        return container_status(self.pod, self.spec["name"])

    def given(self, state: State | None) -> Obj:
        """Return the status in a rule's state. With none, it ends well if it is meant to end."""
        if self.is_init and not self.is_sidecar and exit_code(self.before) == 0:
            return self.before
        policy = "Always" if self.is_sidecar else self.pod["spec"]["restartPolicy"]
        is_server = self.is_sidecar or (policy == "Always" and not self.is_init)
        match state or ("Running" if is_server else "Succeeded"):
            case "Pending":
                return self.waiting()
            case "ImagePullBackOff":
                return self.waiting(NO_IMAGE, f'Back-off pulling image "{self.spec["image"]}"')
            case "Running":
                return self.running()
            case "Succeeded":
                return self._crash_loop(0) if is_server else self.ended(0)
            case _:
                return self.ended(1) if policy == "Never" else self._crash_loop(1)

    def waiting(self, reason: str = "", message: str = "") -> Obj:
        usual = "PodInitializing" if self.pod["spec"].get("initContainers") else "ContainerCreating"
        state = {"reason": reason or usual} | ({"message": message} if message else {})
        return self._common() | {"state": {"waiting": state}}

    def running(self) -> Obj:
        state = {"running": self.before.get("state", {}).get("running") or {"startedAt": timestamp(self.now)}}
        return self._created() | {
            "state": state,
            "started": True,
            "ready": not self.is_init or self.is_sidecar,
        }

    def ended(self, code: int) -> Obj:
        is_ready = code == 0 and self.is_init and not self.is_sidecar
        return self._created() | {"state": self._termination(code), "ready": is_ready}

    def _crash_loop(self, code: int) -> Obj:
        """It is restarted at once, and then after each back-off, which counts against a Job's limit."""
        meta, restarts = self.pod["metadata"], self.before.get("restartCount", 0)
        last = self.before.get("lastState") if waiting_reason(self.before) == CRASH_LOOP else None
        due = last and datetime.fromisoformat(last["terminated"]["finishedAt"]).timestamp() + _back_off(
            restarts
        )
        if not due or self.now.timestamp() >= due:
            last, restarts = self._termination(code), restarts + 1
        minutes, seconds = divmod(_back_off(restarts), 60)
        message = (
            f"back-off {f'{minutes}m' if minutes else ''}{seconds}s restarting failed "
            f"container={self.spec['name']} pod={meta['name']}_{meta['namespace']}({meta['uid']})"
        )
        state = {"waiting": {"reason": CRASH_LOOP, "message": message}}
        return self._created() | {"state": state, "lastState": last, "restartCount": restarts}

    def _termination(self, code: int) -> Obj:
        now, state = timestamp(self.now), self.before.get("state", {})
        ended = {
            "containerID": self._created()["containerID"],
            "exitCode": code,
            "reason": "Error" if code else "Completed",
            "startedAt": state.get("running", {}).get("startedAt", now),
            "finishedAt": now,
        }
        return {"terminated": state.get("terminated") or ended}

    def _common(self) -> Obj:
        status = {
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": False,
            "started": False,
            "restartCount": self.before.get("restartCount", 0),
            "lastState": self.before.get("lastState", {}),
        }
        mounts = [
            {"name": mount["name"], "mountPath": mount["mountPath"]}
            | ({"readOnly": True, "recursiveReadOnly": "Disabled"} if mount.get("readOnly") else {})
            for mount in self.spec.get("volumeMounts", ())
        ]
        return status | ({"volumeMounts": mounts} if mounts else {})

    def _created(self) -> Obj:
        """Return the fields of a container that the runtime has made."""
        image, resources = self.spec["image"], self.spec.get("resources", {})
        head, slash, tail = image.rpartition("/")
        by_digest = f"{head}{slash}{tail.partition(':')[0]}@sha256:{_digest(image)}"
        status = self._common() | {
            "containerID": f"simulated://{_digest(self.pod['metadata']['uid'] + self.spec['name'])}",
            "imageID": image if "@" in image else by_digest,
            "resources": {key: resources[key] for key in ("requests", "limits") if key in resources},
        }
        return status | ({"allocatedResources": resources["requests"]} if "requests" in resources else {})


def statuses_of(status: Obj) -> list[Obj]:
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def container_status(pod: Obj, name: str) -> Obj:
    return next((each for each in statuses_of(pod["status"]) if each["name"] == name), {})


def exit_code(status: Obj) -> int | None:
    code: int | None = status.get("state", {}).get("terminated", {}).get("exitCode")
    return code


def waiting_reason(status: Obj) -> str:
    return str(status.get("state", {}).get("waiting", {}).get("reason", ""))


def _back_off(restarts: int) -> int:
    return min(_FIRST_BACK_OFF << max(restarts - 1, 0), _LONGEST_BACK_OFF)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
