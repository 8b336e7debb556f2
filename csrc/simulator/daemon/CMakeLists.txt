add_sources(parts Bindings.cpp Channel.cpp Codec.cpp CodecLayouts.cpp Daemon.cpp Outcome.cpp
  Process.cpp RemoteCall.cpp Server.cpp TorchState.cpp)
