// The Asio headers and type aliases that the I/O, admin and server layers share.
#pragma once

// Asio 1.81 uses std::exchange without including this.
#include <utility>

#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

namespace mcsidecar {

namespace asio = boost::asio;
using boost::system::error_code;

// The generic protocol covers TCP and Unix sockets. A concrete executor type avoids copying a
// type-erased executor for each operation.
using Executor = asio::io_context::executor_type;
using Protocol = asio::generic::stream_protocol;
using Endpoint = Protocol::endpoint;
using Socket = asio::basic_stream_socket<Protocol, Executor>;

}  // namespace mcsidecar
