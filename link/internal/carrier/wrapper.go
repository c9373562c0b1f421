package carrier

import (
	"net"
	"reflect"
)

// SocketOf is the connection beneath TLS and other wrappers, as far as they show it. Only the
// socket itself can say who is at its other end, and whether that host still answers.
func SocketOf(conn net.Conn) net.Conn {
	const mostWrappers = 16 // in case one shows itself
	for range mostWrappers {
		inner := wrappedBy(conn)
		if inner == nil {
			break
		}
		conn = inner
	}
	return conn
}

// wrappedBy gives nil if it finds none. Few wrappers have NetConn, as TLS's does, but most embed their connection.
func wrappedBy(conn net.Conn) net.Conn {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return wrapper.NetConn()
	}
	wrapper := reflect.Indirect(reflect.ValueOf(conn))
	if wrapper.Kind() != reflect.Struct {
		return nil
	}
	for i := range wrapper.NumField() {
		field := wrapper.Type().Field(i)
		if field.Anonymous && field.IsExported() && field.Type.Implements(reflect.TypeFor[net.Conn]()) && !wrapper.Field(i).IsZero() {
			return wrapper.Field(i).Interface().(net.Conn)
		}
	}
	return nil
}
