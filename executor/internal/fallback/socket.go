package fallback

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var errNoListener = errors.New("the NodeManager's account does not listen")

// tcpSocket is a row of /proc/net/tcp or /proc/net/tcp6.
type tcpSocket struct {
	local, remote netip.AddrPort
	listening     bool
	// accepted is false until a process has the socket. Only then does uid mean anything.
	accepted bool
	uid      int
}

// dial connects to a port of this machine on which the owner listens. Another account may listen on the
// same port at another address, or take the port over meanwhile. So dial also checks who accepted.
func dial(port, owner int, deadline time.Time) (*os.File, error) {
	listener, found, err := findSocket(true, func(s tcpSocket) bool { return s.uid == owner && int(s.local.Port()) == port })
	if err != nil {
		return nil, err
	} else if !found {
		return nil, errNoListener
	}
	server := listener.local
	if server.Addr().IsUnspecified() { // Java's IPv6 sockets take IPv4 too
		server = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), server.Port())
	}
	socket, client, err := connect(server)
	if err != nil {
		return nil, err
	}
	if err = socket.SetDeadline(deadline); err == nil {
		err = awaitAccept(server, client, owner, deadline)
	}
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return socket, nil
}

// connect does not wait for the connection. It also returns the socket's own address.
func connect(server netip.AddrPort) (socket *os.File, client netip.AddrPort, err error) {
	family, address := unix.AF_INET6, unix.Sockaddr(&unix.SockaddrInet6{Port: int(server.Port()), Addr: server.Addr().As16()})
	if server.Addr().Is4() {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Port: int(server.Port()), Addr: server.Addr().As4()}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, client, err
	}
	if err = unix.Connect(fd, address); err == nil || errors.Is(err, unix.EINPROGRESS) {
		address, err = unix.Getsockname(fd)
	}
	if err != nil {
		return nil, client, errors.Join(err, unix.Close(fd))
	}
	switch own := address.(type) {
	case *unix.SockaddrInet4:
		client = netip.AddrPortFrom(netip.AddrFrom4(own.Addr), uint16(own.Port)) //nolint:gosec // a port has 16 bits
	case *unix.SockaddrInet6:
		client = netip.AddrPortFrom(netip.AddrFrom16(own.Addr), uint16(own.Port)) //nolint:gosec // likewise
	}
	return os.NewFile(uintptr(fd), "socket"), client, nil
}

func awaitAccept(server, client netip.AddrPort, owner int, deadline time.Time) error {
	for pause := time.Millisecond; time.Now().Before(deadline); pause = min(2*pause, 100*time.Millisecond) {
		peer, found, err := findSocket(false, func(s tcpSocket) bool { return s.accepted && s.local == server && s.remote == client })
		switch {
		case err != nil:
			return err
		case found && peer.uid != owner:
			return fmt.Errorf("uid %d accepted the connection, and the NodeManager is uid %d", peer.uid, owner)
		case found:
			return nil
		}
		time.Sleep(pause)
	}
	return errors.New("it did not accept the connection in time")
}

// findSocket returns the first wanted socket among the listening ones, or among the others.
func findSocket(listening bool, wanted func(tcpSocket) bool) (socket tcpSocket, found bool, err error) {
	for _, table := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		file, err := os.Open(table)
		if errors.Is(err, fs.ErrNotExist) {
			continue // a kernel without IPv6
		} else if err != nil {
			return socket, false, err
		}
		defer file.Close()
		lines := bufio.NewScanner(file)
		for lines.Scan() {
			socket, ok := parseSocket(lines.Text())
			if ok && listening && !socket.listening {
				break // listeners come first, and a busy node has very many other sockets
			}
			if ok && socket.listening == listening && wanted(socket) {
				return socket, true, nil
			}
		}
		if err := lines.Err(); err != nil {
			return socket, false, err
		}
	}
	return socket, false, nil
}

func parseSocket(line string) (socket tcpSocket, ok bool) {
	const stateListen = "0A"
	row := strings.Fields(line)
	if len(row) < 10 {
		return socket, false
	}
	uid, err := strconv.Atoi(row[7])
	socket = tcpSocket{parseAddress(row[1]), parseAddress(row[2]), row[3] == stateListen, row[9] != "0", uid}
	return socket, err == nil && socket.local.IsValid()
}

// parseAddress reads ADDRESS:PORT in hexadecimal. The address is 32-bit words in the machine's byte order.
func parseAddress(field string) netip.AddrPort {
	words, portText, _ := strings.Cut(field, ":")
	port, err := strconv.ParseUint(portText, 16, 16)
	var ip []byte
	for ; len(words) >= 8 && err == nil; words = words[8:] {
		var word uint64
		word, err = strconv.ParseUint(words[:8], 16, 32)
		ip = binary.NativeEndian.AppendUint32(ip, uint32(word))
	}
	address, ok := netip.AddrFromSlice(ip)
	if err != nil || !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
