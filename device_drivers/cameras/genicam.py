"""Industrial cameras, through Harvester and the vendor's GenTL producer."""

from contextlib import ExitStack

from genicam.gentl import TimeoutException  # type: ignore[import-untyped]
from harvesters.core import Harvester

from device_drivers.cameras.stream import GRAB_TIMEOUT_S, CameraStream, ExposureStartEstimator
from device_drivers.faults import DeviceFault, FaultCode, translate_errors
from device_drivers.interfaces import Frame

_BUFFER_COUNT = 3
# For each value of `camera.bits`, the depths of the MonoN pixel formats to use, best first.
_BIT_DEPTHS = {8: (8,), 16: (16, 14, 12, 10)}


class GenicamStream(CameraStream):
    exposure_latency_frames = _BUFFER_COUNT + 2

    def open(self, cleanup: ExitStack) -> None:
        settings = self.settings
        harvester = cleanup.enter_context(Harvester())
        harvester.add_file(str(settings.producer), check_existence=True, check_validity=True)
        harvester.update()
        search_key = (
            settings.device if isinstance(settings.device, int) else {"serial_number": settings.device}
        )
        self._acquirer = cleanup.enter_context(harvester.create(search_key))
        self._nodes = self._acquirer.remote_device.node_map
        self._select_pixel_format()
        # Width and Height crop the sensor, so the full frame is read and the capture thread scales it.
        for offset, extent in (("OffsetX", "Width"), ("OffsetY", "Height")):
            if hasattr(self._nodes, offset) and getattr(self._nodes, offset).value:
                self._set_feature(offset, 0)
            self._set_feature(extent, getattr(self._nodes, extent).max)
        for name in ("ExposureAuto", "GainAuto", "TriggerMode"):
            if hasattr(self._nodes, name):
                self._set_feature(name, "Off")
        if settings.gain is not None:
            self._set_feature("Gain", settings.gain)
        self.set_exposure(settings.exposure_ms)
        self._start_estimator = ExposureStartEstimator(_BUFFER_COUNT)
        self._acquirer.num_buffers = _BUFFER_COUNT
        self._acquirer.start()
        cleanup.callback(self._acquirer.stop)

    def set_exposure(self, exposure_ms: float) -> float | None:
        self._exposure_ms = None
        if node := getattr(self._nodes, "ExposureTime", None):
            node.value = min(max(1000 * exposure_ms, node.min), node.max)
            self._exposure_ms = float(node.value) / 1000
        return self._exposure_ms

    def grab_frame(self) -> Frame:
        try:
            with self._acquirer.fetch(timeout=GRAB_TIMEOUT_S) as buffer:
                component = buffer.payload.components[0]
                image = component.data.reshape(component.height, -1)[:, : component.width].copy()
        except TimeoutException:
            raise DeviceFault(
                FaultCode.CAMERA_TIMEOUT, f"the camera sent no frames for {GRAB_TIMEOUT_S} s"
            ) from None
        return Frame(
            image, self._start_estimator.record_frame(), self._exposure_ms, bit_depth=self._bit_depth
        )

    def _select_pixel_format(self) -> None:
        formats = self._nodes.PixelFormat.symbolics
        depths = [depth for depth in _BIT_DEPTHS[self.settings.bits] if f"Mono{depth}" in formats]
        if not depths:
            message = (
                f"the camera has no mono format for bits = {self.settings.bits}, only {', '.join(formats)}"
            )
            raise DeviceFault(FaultCode.CAMERA_SETTING, message)
        self._bit_depth = depths[0]
        self._set_feature("PixelFormat", f"Mono{self._bit_depth}")

    def _set_feature(self, name: str, value: str | float) -> None:
        context = f"the camera rejects {name} = {value}"
        with translate_errors(FaultCode.CAMERA_SETTING, context):
            node = getattr(self._nodes, name)
            node.value = value
        if node.value != value and (isinstance(value, str) or abs(node.value - value) > 0.5):
            raise DeviceFault(FaultCode.CAMERA_SETTING, f"{context}, and reports {node.value}")
