# Adds this folder to the active environment, with no network. The package needs only the standard
# library, but a new Julia's Pkg would first download a registry, and fail where it cannot.
import Pkg

ENV["JULIA_PKG_SERVER"] = ""
empty!(Pkg.Registry.DEFAULT_REGISTRIES)
Pkg.offline()
Pkg.develop(path = @__DIR__)
