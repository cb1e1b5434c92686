// A portable classifier on iOS. Written against LiteRT's source, and not compiled or run.
// Put model.tflite and model.tflite.json in the app's bundle, and use each classifier from one thread at a time.

import Foundation
import TensorFlowLite

final class Classifier {
    // The first entry of the description's things is empty, so every member is optional.
    struct Thing: Decodable {
        let name: String?
        let codes, concepts: [String]?
        let alternatives: [Thing]?
    }

    private struct Description: Decodable {
        let things: [Thing]?
        let labels: [String]
        let max_bytes: Int
    }

    private let description: Description
    private let interpreter: Interpreter

    init(model: URL) throws {
        let json = try Data(contentsOf: model.appendingPathExtension("json"))
        description = try JSONDecoder().decode(Description.self, from: json)
        interpreter = try Interpreter(modelPath: model.path)
        try interpreter.allocateTensors()
    }

    func predict(_ text: String) throws -> (label: String?, probability: Float, truncated: Bool) {
        let bytes = Array(text.utf8)
        var end = min(bytes.count, description.max_bytes)
        while end < bytes.count && bytes[end] & 0xC0 == 0x80 { end -= 1 }  // That byte continues a character.
        try interpreter.copy(Data(bytes[..<end]) + Data(count: description.max_bytes - end), toInputAt: 0)
        try interpreter.invoke()
        let probabilities = try interpreter.output(at: 0).data.withUnsafeBytes { Array($0.bindMemory(to: Float.self)) }
        let best = description.labels.indices.max { probabilities[$0] < probabilities[$1] }!
        // A model with a threshold gives one more number, which is 0 where it does not answer.
        let answered = probabilities.count == description.labels.count || probabilities.last != 0
        return (answered ? description.labels[best] : nil, probabilities[best], end < bytes.count)
    }

    // The things of your list that the text names, each with its place in the text.
    func entities(_ text: String) throws -> [(range: Range<String.Index>, thing: Thing)] {
        guard let things = description.things else { return [] }
        _ = try predict(text)
        let rows = try interpreter.output(at: 1).data.withUnsafeBytes { $0.bindMemory(to: Int32.self).map(Int.init) }
        let place = { (count: Int) in text.unicodeScalars.index(text.startIndex, offsetBy: count) }
        return stride(from: 0, to: rows.count, by: 3).filter { rows[$0 + 2] > 0 }.map {
            (place(rows[$0])..<place(rows[$0 + 1]), things[rows[$0 + 2]])
        }
    }
}
