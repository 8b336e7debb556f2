add_sources(python Arguments.cpp Bindings.cpp Calls.cpp CommStream.cpp Communicator.cpp
  DdpTimer.cpp Handshake.cpp HostAccess.cpp Outcome.cpp ProcessGroupOCCL.cpp ReduceCalls.cpp
  Reduction.cpp TransferCalls.cpp Transport.cpp Work.cpp)
