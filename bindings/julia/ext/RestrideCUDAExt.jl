# CUDA.jl's arrays. Taking the pointer of one orders the task's stream after its last use.
module RestrideCUDAExt

using CUDA: CUDA, CuArray
using Restride: Restride

Restride.known_device(array::CuArray) = (:cuda, Int(CUDA.deviceid(CUDA.device(array))))
Restride.task_stream(::CuArray) = CUDA.stream().handle

end
