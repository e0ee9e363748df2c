package bundle

var StatusHandler = (*Runtime).statusHandler
