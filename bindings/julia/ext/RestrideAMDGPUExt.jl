# AMDGPU.jl's arrays. That package counts devices from 1, and its module HIP from 0.
module RestrideAMDGPUExt

using AMDGPU: AMDGPU, ROCArray
using Restride: Restride

Restride.known_device(array::ROCArray) = (:hip, Int(AMDGPU.HIP.device_id(AMDGPU.device(array))))
Restride.task_stream(::ROCArray) = AMDGPU.stream().stream

end
