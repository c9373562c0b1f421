package engine

import (
	"github.com/ucxrx/ucxrx/internal/pages"
	"github.com/ucxrx/ucxrx/internal/ucx"
)

// Memory is the source of all that UCX may be given.
var Memory = pages.Source{Owner: "ucp", Map: ucx.Map, MapSlab: ucx.MapSlab, Trim: ucx.Trim, Unmap: ucx.Unmap}
